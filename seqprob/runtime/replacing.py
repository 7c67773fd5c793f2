"""A new file that takes its name only when it is complete."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `target` if the block succeeds, and vanishes if not.

    Where the system allows, it has no name until then, so even a killed process leaves nothing.
    """
    hidden = target.with_name(f".seqprob-{secrets.token_hex(8)}")
    # Replacing a private file must not make it readable, even for a moment.
    kept_mode = target.stat().st_mode & 0o777 if target.exists() else None

    def create(name: str | Path, flags: int) -> int:
        return os.open(name, flags, 0o666 if kept_mode is None else 0o600)

    unnamed = None
    with suppress(AttributeError, OSError):  # only Linux has them, and not on every file system
        unnamed = create(target.parent, os.O_TMPFILE | os.O_RDWR)
    try:
        with open(hidden, "xb", opener=create) if unnamed is None else open(unnamed, "r+b") as file:
            yield file
            file.flush()
            if unnamed is not None and not _link(unnamed, hidden):
                file.seek(0)
                with open(hidden, "xb", opener=create) as copy:
                    shutil.copyfileobj(file, copy)
        if kept_mode is not None:
            hidden.chmod(kept_mode)
        hidden.replace(target)
    finally:
        hidden.unlink(missing_ok=True)


def _link(descriptor: int, name: Path) -> bool:
    try:  # Python follows the link only if it is given some descriptor, which is then unused
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor, follow_symlinks=True)
    except OSError:
        return False
    return True
