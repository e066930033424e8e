"""Text from the environment: used as its value, and stored as the way to look it up again."""

import os
import re
from typing import Self

from evosearch.core.secrets import LOOKUP

_INTERPOLATION = re.compile(r"(\\*)(\$\{(?:oc\.env:([\w.-]+)\})?)")


class Secret(str):
    """A setting's real text. Only its `template`, in Hydra's syntax, is ever stored or shown."""

    template: str
    variables: dict[str, str | None]
    """The values of the environment variables in the template; None for one that is not set."""

    def __new__(
        cls, text: str, template: str = "", variables: dict[str, str | None] | None = None
    ) -> Self:
        secret = super().__new__(cls, text)
        secret.template, secret.variables = template, variables or {}
        return secret

    @classmethod
    def look_up(cls, template: str) -> Self:
        """Resolves `${oc.env:NAME}` and nothing else. A variable that is not set stays as that."""
        variables: dict[str, str | None] = {}

        def resolve(found: re.Match[str]) -> str:
            backslashes, text, name = found.groups()
            kept, is_escaped = divmod(len(backslashes), 2)
            if name and not is_escaped:
                variables[name] = os.environ.get(name)
                text = os.environ.get(name, text)
            return "\\" * kept + str(text)

        return cls(_INTERPOLATION.sub(resolve, template), template, variables)


def lookup(name: str) -> str:
    return f"${{oc.env:{name}}}"


def has_lookup(text: str) -> bool:
    return LOOKUP.search(text) is not None


def escape(text: str) -> str:
    """Text in which Hydra will read every `${` as it stands."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
