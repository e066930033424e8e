"""Which files are an env's data: those it was seen to read, and those its code or settings name."""

import glob
import os
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from evosearch.core.cache import cache_folder
from evosearch.provenance.own_code import is_users
from evosearch.provenance.probe import Notes

_SYSTEM = "/proc", "/sys", "/etc", "/lib", "/lib64", "/usr", "/var/lib", "/System", "/Library"
_NEVER_DATA = re.compile(
    r"mlruns|mlflow\.db.*|__pycache__|\.git|\.cache|.*\.(lock|pyc|egg-info|dist-info)"
    r"|.*-(wal|shm|journal)"
)
_SERIAL = re.compile(r"[0-9a-f-]{8,}|\d+")
_PATH_LIKE = re.compile(r"(?=.*\w)[^\0\n]{1,255}")
_ANY_STEM = re.compile(r"[\W_]*\*\.\w+")
_NESTING = 3
# Unlike pathlib's, these answer False where access is denied.
_is_file, _is_folder = os.path.isfile, os.path.isdir


class DataSearch:
    """`homes` are the project's folders: the working directory, and those of the user's modules."""

    def __init__(self, homes: Iterable[Path], notes: Notes) -> None:
        self._homes = set(homes)
        own = Path.home() / ".config", Path.home() / "Library", cache_folder()
        foreign = *map(Path, (*_SYSTEM, sys.prefix)), *own
        self._foreign = [f for f in foreign if not any(h.is_relative_to(f) for h in self._homes)]
        self._written = set(map(Path, notes["written"]))
        opened = set(map(Path, notes["read"] | notes["read again"])) - self._written
        self._read = {path for path in opened if self._may_be_data(path) and _is_file(path)}
        self._listed = notes["listed"]

    def files(self, texts: set[str], given: set[str], outputs: set[str]) -> set[Path]:
        """`texts` are from the code, `given` from the settings, and `outputs` are no inputs."""
        texts = set(filter(_PATH_LIKE.fullmatch, texts | given))
        given, outputs = given & texts, outputs & texts
        bases = self._with_named_folders(texts)
        unwanted = set(self._named(set(filterfalse(_ANY_STEM.fullmatch, outputs)), bases, set()))
        named = set(self._named(texts - outputs, bases, texts)) - unwanted
        files = {path for path in named if _is_file(path)} | set(self._alike())
        # A folder that only leads to a file that is named or written is not data as a whole.
        passed = {
            up for path in files | self._read | self._written | unwanted for up in path.parents
        }
        chosen = set(self._named(given, {Path.cwd()}, set()))
        folders = {path for path in named - passed if self._is_inside(path) or path in chosen}
        files |= {file for folder in folders for file in self._below(folder)}
        shapes = set(map(_shape, self._written))
        guesses = {path for path in files - unwanted if _shape(path) not in shapes}
        return self._read | {
            path for path in guesses if self._may_be_data(path) and not _is_log_or_marker(path)
        }

    def _with_named_folders(self, texts: set[str]) -> set[Path]:
        """A path is often joined from several strings."""
        bases = newest = self._homes
        for _ in range(_NESTING):
            paths = {_joined(base, text) for base in newest for text in texts}
            newest = set(filter(_is_folder, paths)) - bases
            bases = bases | newest
        return bases

    def _named(self, texts: set[str], bases: set[Path], stems: set[str]) -> Iterator[Path]:
        for base, text in ((base, text) for base in bases for text in texts):
            text = text.removeprefix("*/")
            if "*" not in text:
                yield from filter(os.path.exists, [_joined(base, text)])
            elif _ANY_STEM.fullmatch(text) and base in self._homes:
                # "*.csv" alone would match the project's own results.
                paths = (_joined(base, text.replace("*", stem, 1)) for stem in stems)
                yield from filter(_is_file, paths)
            elif re.search(r"\.\w+$", text):
                yield from _matching(os.path.join(glob.escape(str(base)), text))  # noqa: PTH118

    def _alike(self) -> Iterator[Path]:
        """Other episodes may read day7.csv for day3.csv, or any file of a folder that is listed."""
        for shape in set(map(_shape, self._read)):
            yield from (path for path in shape.parent.glob("*") if _shape(path) == shape)
        for listed in self._listed:
            folder = Path(listed)
            if not _is_folder(folder):
                yield from _matching(listed, recursive=True)
            elif folder in self._homes:
                suffixes = {path.suffix for path in self._read if path.parent == folder} - {".py"}
                yield from (path for path in folder.glob("*") if path.suffix in suffixes)
            else:
                yield from self._below(folder)

    def _below(self, folder: Path) -> Iterator[Path]:
        is_too_wide = any(home.is_relative_to(folder) for home in (*self._homes, Path.home()))
        if not is_too_wide and self._may_be_data(folder):
            for parent, folders, names in os.walk(folder):
                folders[:] = [name for name in folders if not _is_hidden(name)]
                shown = (name for name in names if not _is_hidden(name) and name[-3:] != ".py")
                yield from filter(_is_file, (Path(parent, name) for name in shown))

    def _is_inside(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._homes))

    def _may_be_data(self, path: Path) -> bool:
        homes = [home for home in self._homes if path.is_relative_to(home)]
        parts = path.relative_to(max(homes)).parts if homes else path.parts
        is_foreign = any(map(path.is_relative_to, self._foreign))
        return is_users(path) and not is_foreign and not any(map(_NEVER_DATA.fullmatch, parts))


def _joined(base: Path, text: str) -> Path:
    return Path(os.path.normpath(base / os.path.expanduser(text)))  # noqa: PTH111


def _matching(pattern: str, recursive: bool = False) -> Iterator[Path]:
    matches: Iterator[str] = glob.iglob(pattern, recursive=recursive)  # noqa: PTH207
    return filter(_is_file, (_joined(Path(), match) for match in matches))


def _shape(path: Path) -> Path:
    """The same for the files of a numbered series."""
    return path.parent / (_SERIAL.sub("*", path.stem) + path.suffix)


def _is_log_or_marker(path: Path) -> bool:
    return not _is_file(path) or path.suffix == ".log" or not path.stat().st_size


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or bool(_NEVER_DATA.fullmatch(name))
