"""The files that a name stands for: itself, a folder's content, or a glob's matches."""

import errno
import glob
import os
import re
from collections.abc import Iterator
from typing import Any

from seqprob.runtime.files import PathLike, is_url

_GLOB = re.compile(r"[*?\[]")
# What systems and data tools put beside the data, apart from hidden files.
_COMPANIONS = frozenset(
    [
        *("__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini"),
        *("_SUCCESS", "_metadata", "_common_metadata", "dataset_info.json", "state.json"),
    ]
)


def expand(path: PathLike) -> list[str]:
    """At least one file, in the order of their names. An existing path is never a glob."""
    name = os.fspath(path)
    if path == "-":
        return [name]
    if name == "-":  # a Path object is always a file
        name = os.path.join(os.curdir, name)
    if files := _remote_files(name) if is_url(name) else _local_files(os.path.expanduser(name)):
        return files
    problem = "No file matches" if _GLOB.search(name) else os.strerror(errno.ENOENT)
    if os.path.isdir(os.path.expanduser(name)):
        problem = "The folder holds no files"
    raise FileNotFoundError(errno.ENOENT, problem, name)


def _is_data(name: str) -> bool:
    return not name.startswith(".") and name not in _COMPANIONS


def _local_files(name: str) -> list[str]:
    if os.path.isdir(name):
        return sorted(_walk(name, set()))
    if os.path.lexists(name):
        return [name]
    # Nor is an existing folder a pattern, where it starts one: `data [old]/*.txt`.
    folder = os.path.dirname(name)
    while folder and not os.path.isdir(folder) and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    files: set[str] = set()
    for match in glob.iglob(glob.escape(folder) + name[len(folder) :], recursive=True):
        if _is_data(os.path.basename(match)):
            files.update(_walk(match, set()) if os.path.isdir(match) else [match])
    return sorted(files)


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    """Links are followed, but into no folder twice."""
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    with os.scandir(folder) as listing:
        entries = sorted((e for e in listing if _is_data(e.name)), key=lambda entry: entry.name)
    for entry in entries:
        if entry.is_dir():
            yield from _walk(entry.path, visited)
        elif entry.is_file() or entry.is_symlink():  # a broken link is an error when it is read
            yield entry.path


def _remote_files(url: str) -> list[str]:
    import fsspec

    links = url.split("::")  # as in simplecache::s3://bucket/*.txt, or zip://*.txt::texts.zip
    own = next(place for place, link in enumerate(links) if is_url(link))
    protocol = links[own].partition("://")[0]
    if protocol in ("http", "https"):  # a web page's links are no folder, and `?` opens a query
        return [url]
    try:
        system, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise ValueError(f"cannot open {url}: {error}") from error
    if system.isfile(path):
        return [url]
    matches = [path] if system.isdir(path) else system.glob(path)
    files = sorted({file for match in matches for file in _found(system, match)})
    return ["::".join([*links[:own], f"{protocol}://{file}", *links[own + 1 :]]) for file in files]


def _found(system: Any, path: str) -> Iterator[str]:
    """The data in a folder, or else the file itself if it is data."""
    for file in system.find(path):
        inner = file.removeprefix(path).strip("/") or file.rpartition("/")[2]
        if all(map(_is_data, inner.split("/"))):
            yield file
