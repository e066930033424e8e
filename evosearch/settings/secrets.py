"""The secrets among nested settings: finding them, hiding them, and missing them."""

import hashlib
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from evosearch.core import secrets
from evosearch.core.secrets import MASK
from evosearch.errors import UserError
from evosearch.settings.keys import Path, dotted, leaves, map_leaves, plain, simplified
from evosearch.settings.lookups import Secret, has_lookup, lookup

WITHHELD = "<secret>"
"""Replaces a secret where neither a key nor a URL would tell `***` from the user's own stars."""

_ROUNDS = 200_000


def shown(tree: Any, path: Path = ()) -> Any:
    """Plain data that is safe to store."""
    return map_leaves(_shown, plain(tree), path)


def has_secret(tree: Any, path: Path = ()) -> bool:
    return any(is_secret(*leaf) for leaf in leaves(tree, path))


def is_secret(path: Path, value: Any) -> bool:
    """Also true of what stands in for one."""
    return isinstance(value, Secret) or is_masked(path, value) or any(literals(value, path))


def is_masked(path: Path, value: Any) -> bool:
    """Whether this is what was stored in place of a secret, and cannot be used."""
    if not isinstance(value, str):
        return False
    return WITHHELD in value or (MASK in value and MASK in literals(value, path))


def literals(tree: Any, path: Path = ()) -> Iterator[str]:
    """The secrets that a credential's key or a URL gives away."""
    for where, value in leaves(tree, path):
        text = repr(value) if isinstance(value, partial) else value
        if _is_credential(where, text):
            yield str(text)
        if isinstance(text, str):
            yield from secrets.secrets_in(text)


def remember(tree: Any, path: Path = ()) -> None:
    """Lets `redact` know these secrets by their values."""
    for _, value in leaves(tree):
        if isinstance(value, Secret):
            for name, text in value.variables.items():
                secrets.remember(text or "", lookup(name))
            if value.template == WITHHELD:
                secrets.remember(value)
    for secret in literals(tree, path):
        secrets.remember(secret)


def require(tree: Any, path: Path = ()) -> None:
    """Refuses stand-ins, which an env or a network would take for the real thing."""
    problems = []
    for where, value in leaves(tree, path):
        key = dotted(where)
        variables = value.variables if isinstance(value, Secret) else {}
        if unset := [name for name, text in variables.items() if text is None]:
            problems.append(f"{key} comes from the environment variable {unset[0]}: set it.")
        elif is_masked(where, value):
            problems.append(f"{key} holds a secret, which was not stored. Give it again: {key}=...")
    if problems:
        raise UserError("\n".join(problems))


def could_be(stored: Any, given: Any) -> bool:
    """Whether `given` is `stored` with its secrets supplied. Another host in a URL is a change."""
    before, now = dict(leaves(stored)), dict(leaves(given))

    def fits(path: Path) -> bool:
        if isinstance(before[path], Secret):
            return True
        return bool(_shown(path, before[path]) == _shown(path, now[path]))

    return before.keys() == now.keys() and all(map(fits, before))


def digests(tree: Any) -> dict[str, str]:
    """By key, a digest of each value that `shown` hides."""
    return {
        dotted(path): _slow_digest(dotted(path), str(value))
        for (path, value), (_, safe) in zip(
            leaves(simplified(tree)), leaves(shown(tree)), strict=True
        )
        if isinstance(safe, str) and value != safe
    }


@lru_cache(maxsize=4096)
def _slow_digest(key: str, text: str) -> str:
    """Slow and short, so that trying guesses against it is costly."""
    data, salt = text.encode(errors="backslashreplace"), f"evosearch {key!a}".encode()
    return hashlib.pbkdf2_hmac("sha256", data, salt, _ROUNDS, dklen=6).hex()


def _shown(path: Path, value: Any) -> Any:
    if _is_credential(path, value):
        return MASK
    return secrets.mask(value) if isinstance(value, str) else value


def _is_credential(path: Path, value: Any) -> bool:
    """A flag, an empty text or a lookup gives nothing away, whatever its key."""
    if value is None or isinstance(value, bool) or not isinstance(value, str | int | float):
        return False
    if isinstance(value, str) and (not value or has_lookup(value)):
        return False
    return any(isinstance(part, str) and secrets.is_credential(part) for part in path)
