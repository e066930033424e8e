"""The tags and params of a run, in a form that MLflow accepts whatever the user wrote."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from evosearch.core.secrets import mask_urls, redact

NAME_LIMIT = 250
_VALUE_LIMIT = 6000


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def as_text(value: Any, limit: int = _VALUE_LIMIT) -> str:
    """Too long a text loses its middle, since a traceback says most at its end."""
    text = value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
    text = mask_urls(text).encode(errors="backslashreplace").decode()
    if len(text) <= limit:
        return text
    gap = f" ...{_digest(text)}... "
    kept = (limit - len(gap)) // 2
    return text[:kept] + gap + text[-kept:]


def as_cause(error: Exception, limit: int) -> str:
    """The error's first line. Secrets are hidden first, since a cut could leave half of one."""
    return as_text(redact(str(error)).strip().partition("\n")[0] or type(error).__name__, limit)


def as_key(key: str) -> str:
    """A key that had to change gets a digest, so that two keys never become one."""
    key = as_text(key)
    if re.fullmatch(r"\w[\w.\- ]*(/\w[\w.\- ]*)*", key) and len(key) <= NAME_LIMIT:
        return key
    return re.sub(r"^\W|[^\w.\- ]", "_", key)[: NAME_LIMIT - 9] + "_" + _digest(key)


def fits_a_filter(text: str) -> bool:
    """MLflow's filters cannot escape a quote, so only harmless text may go into one."""
    return bool(re.fullmatch(r"[\w.\- :,=]+", text))


def as_fields(values: Mapping[str, Any]) -> dict[str, str]:
    return {as_key(key): as_text(value) for key, value in values.items()}
