"""An env's data files: their names and digests, and which of them are private."""

import hashlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from evosearch.core.cache import kept
from evosearch.core.stamps import stamp
from evosearch.settings.lookups import has_lookup, lookup

_CREDENTIALS = re.compile(
    r"(.*/)?(\.env([./].*|rc)?|[^/]*\.(env|pem|key|p12|pfx|jks)|[._]netrc|\.pgpass|\.git-credentials"
    r"|id_(rsa|dsa|ecdsa|ed25519)|\.(ssh|aws|azure|kube|gnupg)/.*|run/secrets/.*"
    r"|\.?(\w+[_-])?(credentials?|secrets?|token|password|api[_-]?key)(\.(txt|json|toml|ya?ml|ini))?)",
    re.IGNORECASE,
)
_PRIVATE_NAME = re.compile(
    r"(^|/)\.|secret|credential|passw|token|private|(\b|_)(key|auth)s?\b", re.I
)
_CREDENTIALS_KEY = re.compile(r"(credentials?|password|token|api_?key)(_?(file|path))?$", re.I)
_PRIVATE_WORDS = b"passw", b"secret", b"private key", b"bearer ", b"api_key", b"api-key", b"apikey"
_TOKEN = re.compile(rb"token\w*[\"']?\s*[:=]")
_LOGIN = re.compile(rb"://[^\s/@]{1,200}@")
MOST_COPIED_BYTES = 20_000_000
_SHORTEST_SECRET = 6
_MOST_LISTED = 500
_BYTES_WORTH_KEEPING_A_DIGEST = 1 << 22
_SETTLING_SECONDS = 0.1


@dataclass(frozen=True)
class Data:
    """One file, or a folder with too many to list. A folder's name ends in a slash."""

    name: str
    files: dict[str, Path]
    size: int
    sha256: str

    @property
    def label(self) -> str:
        kinds = {".py": "module", "/": "data folder"}
        kind = next((kinds[end] for end in kinds if self.name.endswith(end)), "data file")
        return f"the {kind} {self.name}"


def name_in_project(path: Path, roots: Sequence[Path]) -> str:
    """A name that stays when the project moves. It starts with .. for a file outside it."""
    for root in roots:
        if path.is_relative_to(root):
            return path.relative_to(root).as_posix()
    with suppress(ValueError):  # It may be on another drive.
        if (name := Path(os.path.relpath(path)).as_posix()).count("../") == 1:
            return name
    return path.as_posix()


def with_lookups(name: str, path: Path, variables: Mapping[str, str]) -> str:
    """Text that a setting took from the environment is never stored, not even in a file's name."""
    for variable, text in variables.items():
        place = Path(text).absolute()
        if path.is_relative_to(place) and not Path.cwd().is_relative_to(place):
            return (Path(lookup(variable)) / path.relative_to(place)).as_posix()
        if len(text) >= _SHORTEST_SECRET:
            name = name.replace(text, lookup(variable))
    return name


def is_outside(name: str) -> bool:
    return Path(name).is_absolute() or ".." in Path(name).parts or has_lookup(name)


def is_credential(path: Path) -> bool:
    """Such a file is not even hashed: a new password makes no new env."""
    return bool(_CREDENTIALS.fullmatch(path.as_posix()))


def names_credential(key: str) -> bool:
    """Whether a setting or a variable, such as `token_file`, names that kind of file."""
    return bool(_CREDENTIALS_KEY.search(key))


def copyable(all_data: Iterable[Data]) -> list[Data]:
    """What may go into a store: the smallest data first, from the project, and nothing private."""
    chosen, total = [], 0
    for data in sorted(all_data, key=lambda data: (data.size, data.name)):
        fits = total + data.size <= MOST_COPIED_BYTES and not is_outside(data.name)
        if fits and not any(starmap(_looks_private, data.files.items())):
            chosen.append(data)
            total += data.size
    return chosen


def _looks_private(name: str, path: Path) -> bool:
    try:
        content = path.read_bytes()
    except OSError:
        return True
    lower = content.lower()
    return bool(
        _PRIVATE_NAME.search(name)
        or is_credential(path.resolve())  # It may be a link.
        or any(word in lower for word in _PRIVATE_WORDS)
        or _TOKEN.search(lower)
        or _LOGIN.search(lower)
    )


def digested(files: dict[str, Path]) -> list[Data]:
    groups: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, path in sorted(files.items()):
        groups[_folder_of(name) if len(files) > _MOST_LISTED else name][name] = path
    return [digested_as_one(name, members) for name, members in groups.items()]


def _folder_of(name: str) -> str:
    folder, slash, _ = name.rpartition("/") if is_outside(name) else name.partition("/")
    return folder + slash


def digested_as_one(name: str, files: dict[str, Path]) -> Data:
    """Large data is read only when its size or its times have changed."""

    def read() -> bytes:
        if name in files:
            return _sha256(files[name]).encode()
        digests = [(member, _sha256(path)) for member, path in sorted(files.items())]
        return hashlib.sha256(repr(digests).encode()).hexdigest().encode()

    statuses = [path.stat() for path in files.values()]
    size = sum(status.st_size for status in statuses)
    # A file that was written a moment ago can change again within one tick of its clock.
    has_settled = time.time() - max(status.st_ctime for status in statuses) > _SETTLING_SECONDS
    if has_settled and (size > _BYTES_WORTH_KEEPING_A_DIGEST or len(files) > _MOST_LISTED):
        state = repr([(member, str(path), stamp(path)) for member, path in files.items()])
        sha256 = kept(f"data-{hashlib.sha256(state.encode()).hexdigest()[:24]}", read)
    else:
        sha256 = read()
    return Data(name, files, size, sha256.decode())


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:  # Then the env cannot read it either.
        return "unreadable"
