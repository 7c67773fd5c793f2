import gzip
import os
import stat

import pytest

from seqprob.runtime.files import atomic_output
from seqprob.runtime.text_lines import read_lines


@pytest.fixture(params=["unnamed", "copied", "named"])
def system(request, monkeypatch):
    """Each way that a system may let a file be written before it has its name."""

    def refuse(*names, **options):
        raise PermissionError

    if request.param == "copied":
        monkeypatch.setattr(os, "link", refuse)
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 100])
def test_blocks_hold_whole_lines_wherever_the_bytes_are_cut(write, size):
    blocks = list(read_lines(write("t", "\ufeffé ü\r\n\r\n語\rlast"), size=size))
    assert "".join(blocks) == "é ü\n\n語\nlast\n"
    assert all(block.endswith("\n") for block in blocks)


@pytest.mark.parametrize("size", [2, 100])
def test_undecodable_bytes_are_placed_by_line(write, size):
    with pytest.raises(ValueError, match=r"t, line 3: not utf-8 .*--encoding"):
        list(read_lines(write("t", b"a\nb\ncaf\xe9 x\n"), size=size))


def test_a_named_encoding_is_used(write):
    assert list(read_lines(write("t", "café".encode("utf-16")), "utf-16")) == ["café\n"]
    for name in ("nope", "rot13"):
        with pytest.raises(ValueError, match="not a text encoding"):
            list(read_lines(write("t", "a"), name))


@pytest.mark.parametrize("extension", ["gz", "BZ2", "xz", "zst"])
def test_compression_follows_the_name_and_a_cut_file_is_an_error(tmp_path, extension):
    path, text = tmp_path / f"a [1] *.txt.{extension}", "".join(f"{i}\n" for i in range(9999))
    with atomic_output(path) as file:
        file.write(text.encode())
    assert path.stat().st_size < len(text) * 0.9
    assert "".join(read_lines(path)) == text
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(OSError, match="cannot read"):
        list(read_lines(path))


def test_urls_open(write):
    assert list(read_lines(write("t.gz", gzip.compress(b"a")).as_uri())) == ["a\n"]


@pytest.mark.usefixtures("system")
def test_a_failed_write_leaves_the_old_file_and_nothing_else(write, tmp_path):
    path = write("model", "old")

    def interrupted():
        with atomic_output(path) as file:
            file.write(b"new")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("model", "old")]


@pytest.mark.usefixtures("system")
def test_replacing_a_file_keeps_its_permissions_and_links(write, tmp_path):
    path, link = write("model", "old"), tmp_path / "link"
    path.chmod(0o600)
    link.symlink_to(path)
    with atomic_output(link) as file:
        file.write(b"new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)
    assert link.is_symlink()


def test_a_killed_writer_would_leave_nothing(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except (AttributeError, OSError):
        pytest.skip("this file system has no unnamed files")
    with atomic_output(tmp_path / "model") as file:
        file.write(b"new")
        assert list(tmp_path.iterdir()) == []
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("model", "new")]


def test_a_line_beyond_the_limit_is_refused_without_reading_on(write, monkeypatch):
    monkeypatch.setattr("seqprob.runtime.text_lines.MAX_LINE", 50)
    with pytest.raises(ValueError, match="line 2: longer than the limit"):
        list(read_lines(write("t", b"a\n" + b"b" * 100 + b"\xff"), size=10))
