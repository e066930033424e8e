"""Keeps the passwords in URLs out of everything that is stored or shown."""

import re
from pathlib import Path

# People leave "/" and "@" unescaped in passwords, so one runs to the URL's last "@".
_AFTER_USER = re.compile(r'(://[^\s/:"<>\[]*:)(?!\d+/)[^\s"<>]+(?=@)')
# That one takes "host:80/a@b" for a port and a path. A database driver takes it for a password.
_OF_DATABASE = re.compile(r'((?:postgres|mysql|mariadb)[\w+]*://[^\s/:"<>\[]*:)[^\s"<>]+(?=@)')
_IN_QUERY = re.compile(r"""([?&;](?:password|passwd|pwd)=)[^\s&;"'<>]+""", re.IGNORECASE)
_TEXT_SUFFIXES = {".csv", ".html", ".json", ".txt", ".yaml"}


def redact(text: str) -> str:
    for password in (_AFTER_USER, _OF_DATABASE, _IN_QUERY):
        text = password.sub(r"\1***", text)
    return text


def redact_files(folder: Path) -> None:
    """Source code is left as it is: changed, it would no longer be what ran."""
    for path in folder.rglob("*"):
        if path.suffix in _TEXT_SUFFIXES and path.is_file():
            text = path.read_bytes().decode(errors="surrogateescape")
            if (redacted := redact(text)) != text:
                path.write_bytes(redacted.encode(errors="surrogateescape"))
        elif path.suffix == ".safetensors":
            _redact_metadata(path)


def _redact_metadata(path: Path) -> None:
    """A policy's file describes its network, kwargs included."""
    # Every error message passes through this module, and these bring NumPy.
    from safetensors import safe_open
    from safetensors.numpy import load, save

    with safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
    if (redacted := {key: redact(text) for key, text in metadata.items()}) != metadata:
        path.write_bytes(save(load(path.read_bytes()), redacted))
