"""What counts as a secret in text, and how messages and files are kept free of them."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
LOOKUP = re.compile(r"\$\{oc\.env:([\w.-]+)\}")
"""Stands for text from the environment, and is itself no secret."""

_CREDENTIAL = re.compile(
    r"""
    (?!(.*_)?(bos|eos|pad|unk|sep|cls|mask|start|stop|end|per)_token$)
    (?!.*_(file|path|dir|env|name|len|length|size|type|url)$)
    (
        .*(password|passwd|passphrase|api_?key|(secret|access|private)_?key|(access|auth)_?token(?!s))
        | .*(token|secrets?|credentials?|authorization)(_(v_)?\d+|_value)?$
        | (.*_)?(pwd|auth|creds)$
        | (.*_)?(db|user|smtp|proxy|admin)_?pass$
        | (.*_)?(account|app|auth|client|encryption|licen[cs]e|master|service|session|shared
            |signing|ssh|subscription|aws|hf|openai|anthropic|wandb)_?key$
    )
    """,
    re.VERBOSE,
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z\d])|[^a-zA-Z\d]+")

# In each pattern `secret` is hidden, unless there is a `name` that is not a credential's.
_USER, _PASSWORD = r'[^\s/:?#"<>\[]*', r'(?P<secret>[^\s"<>]+)(?=@)'
_NAME = r"(?P<name>[\w.-]{1,80})"
_IN_URLS = (
    # People leave "/" and "@" unescaped in passwords, so one runs to the URL's last "@".
    rf"://{_USER}:(?!\d{{1,5}}(/|\?\w+=|#)){_PASSWORD}",
    # That one takes "host:80/a@b" for a port and a path. A database driver takes it for a password.
    rf"(postgres|mysql|mariadb)[\w+]*://{_USER}:(?!\d+(/\w*)?\?\w+=){_PASSWORD}",
    # A web address has a user without a password only when that user is a token.
    r'(http|ws|redis)s?://(?P<secret>[^\s/:?#"<>@]+)(?=(:|:x-oauth-basic)?@)',
    rf"""(\?|&|&amp;){_NAME}=(?P<secret>[^\s&"'<>\\]+)""",
    r"[?&](key|sig|([\w-]+-)?signature)=(?P<secret>[\w%.~+/=-]{12,})",
)
_ELSEWHERE = (
    rf"""(?<![\w.-]){_NAME}(=|(?<=password) = |["']: ?)(?P<quote>["'])"""
    r"(?P<secret>(\\.|(?!(?P=quote))[^\\\n])+)(?P=quote)",
    rf"(?<![\w.-]){_NAME}=\{{(?P<secret>[^}}\n]+)\}}",
    rf"""\S; ?{_NAME}=(?P<secret>[^;\n"'{{][^;\n"']*)(?=;)""",
    # As in `host=h password=p`, but not as in a traceback's `connect(host, password=password)`.
    rf"""(?<![\w.?&(-])(?<!, ){_NAME}(=|(?<=password) = )(?!["'{{])"""
    r"""(?P<secret>((?!;\s*([\w ]+=|$)|\\?["'](\W|$))\S)+)""",
    r"\bBearer (?P<secret>[\w.~+/=-]{12,})",
    r"\w:(?P<secret>[^\s:]+)(?=@tcp\()",
)
_URL_PATTERNS = tuple(re.compile(pattern, re.IGNORECASE) for pattern in _IN_URLS)
_PATTERNS = (*_URL_PATTERNS, *(re.compile(pattern, re.IGNORECASE) for pattern in _ELSEWHERE))
_NO_VALUE = re.compile(r"\0+|true|false|null|none|\.\.\.\W*", re.IGNORECASE)
_SHORT = 6
_TEXT_SUFFIXES = {".csv", ".html", ".json", ".txt", ".yaml"}

_known: dict[str, str] = {}
"""The secrets that this process has met, each with what to show in its place."""


@lru_cache(maxsize=4096)
def is_credential(name: str) -> bool:
    """Whether a key or a variable is named like one: `api_key`, but not `sort_key`."""
    last = name.rpartition(".")[2]
    return _CREDENTIAL.match(_WORD_BREAK.sub("_", last).lower().strip("_")) is not None


def secrets_in(text: str) -> list[str]:
    """The passwords and tokens in its URLs, connection strings and the like."""
    return [text[start:end] for start, end in _spans(text, _PATTERNS)]


def mask(text: str) -> str:
    """Without its `secrets_in`. Unlike `redact`, it gives the same in every process."""
    return _masked(text, _PATTERNS)


def mask_urls(text: str) -> str:
    """The cautious part of `mask`, which leaves any JSON, YAML or HTML around the URLs intact."""
    return _masked(text, _URL_PATTERNS)


def remember(secret: str, shown: str = MASK) -> None:
    """From now on `redact` shows `shown` in its place, however the secret is quoted."""
    if secret.strip("* ") and secret != shown:
        quoted = repr(secret)[1:-1], json.dumps(secret)[1:-1]
        data = secret.encode(errors="replace")
        for form in (secret, *quoted, quote(data, safe=""), quote_plus(data), unquote(secret)):
            _known.setdefault(form, shown)


def redact(text: str) -> str:
    """For messages, tracebacks and reasons. Not for data: a secret may be an ordinary word."""
    present = [secret for secret in list(_known) if secret in text]
    return mask(finder(present).sub(lambda found: _known.get(found[0], found[0]), text))


def finder(secrets: Iterable[str]) -> re.Pattern[str]:
    """Matches the secrets, and also lookups so that none is found inside one."""

    def pattern(secret: str) -> str:
        text = re.escape(secret)
        if len(secret) < _SHORT:  # anywhere else it is more likely part of the message
            return rf"""(?<=["']){text}(?=["'])|(?<=\S: ){text}$"""
        return rf"(?<![^\W_]){text}(?![^\W_])" if secret.isalpha() or secret.isdigit() else text

    longest_first = sorted(secrets, key=len, reverse=True)
    return re.compile("|".join([LOOKUP.pattern, *map(pattern, longest_first)]), re.MULTILINE)


def redact_files(folder: Path) -> None:
    """Source code is left as it is: changed, it would no longer be what ran."""
    for path in folder.rglob("*"):
        if path.suffix in _TEXT_SUFFIXES and path.is_file():
            text = path.read_bytes().decode(errors="surrogateescape")
            if (masked := mask_urls(text)) != text:
                path.write_bytes(masked.encode(errors="surrogateescape"))


def _masked(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    parts, done = [], 0
    for start, end in sorted(_spans(text, patterns)):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _spans(text: str, patterns: Iterable[re.Pattern[str]]) -> Iterator[tuple[int, int]]:
    if not any(sign in text for sign in ("=", ":", "Bearer")):
        return
    text = LOOKUP.sub(lambda lookup: "\0" * len(lookup[0]), text)
    for pattern in patterns:
        position = 0
        while found := pattern.search(text, position):
            name = found.groupdict().get("name")
            if name and not is_credential(name):
                position = found.end("name")  # its value may hold further pairs
                continue
            position = found.end()
            if not _NO_VALUE.fullmatch(found["secret"]):
                yield found.span("secret")
