"""What every section of the settings shares: strict validation, with errors a user can act on."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from evosearch.errors import UserError
from evosearch.settings import secrets
from evosearch.settings.keys import (
    Path,
    changed,
    dotted,
    flatten,
    leaves,
    map_leaves,
    simplified,
    suggestion,
)
from evosearch.settings.lookups import Secret

Count = Annotated[int, Field(ge=1, le=10**9)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]

_LOOKUPS = "_from_environment_"


class Section(BaseModel):
    """Its attributes hold the real values. Its plain forms, and its `repr`, hold no secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    place: ClassVar[Path] = ()
    """Where the section sits in the config, for messages that name a key."""

    def model_post_init(self, context: Any) -> None:
        secrets.remember([{key: value} for key, value in self if not isinstance(value, Section)])

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """A worker or a launcher's job learns the secrets as it unpickles its settings."""
        super().__setstate__(state)
        self.model_post_init(None)

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        yield from self.tree().items()

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_stray_booleans(cls, value: Any, info: ValidationInfo) -> Any:
        """YAML reads `on` and `no` as booleans, which would pass for the numbers 1 and 0."""
        items = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(item, bool) for item in items):
            types = set(_types_in(cls.model_fields[str(info.field_name)].annotation))
            if types & {int, float} and bool not in types:
                raise ValueError("should be a number, not true or false")
        return value

    @classmethod
    def parse(cls, tree: Mapping[str, Any], prefix: str = "") -> Self:
        """Validates users' input. `prefix`, such as `search.`, is where the section sits."""
        try:
            return cls.model_validate(tree)
        except ValidationError as error:
            raise UserError(_explain(error, tree, prefix, list(cls.known_keys(prefix)))) from None

    @classmethod
    def known_keys(cls, prefix: str = "") -> Iterator[str]:
        for name, field in cls.model_fields.items():
            key = prefix + (field.alias or name)
            yield key
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                yield from field.annotation.known_keys(f"{key}.")

    @classmethod
    def implied_by(cls, tree: Any) -> dict[str, Any] | None:
        """What a stored config means by the keys that it lacks. None if it is not a whole one."""
        if not isinstance(tree, Mapping):
            return None
        implied = {}
        for name, field in cls.model_fields.items():
            key = field.alias or name
            if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
                implied[key] = field.annotation.implied_by(tree.get(key))
                if implied[key] is None:
                    return None
            elif key not in tree:
                if field.is_required():
                    return None
                implied[key] = field.get_default(call_default_factory=True)
        return implied

    def tree(self) -> dict[str, Any]:
        """Nested plain data, ready for YAML or JSON."""
        return dict(secrets.shown(self._values()))

    def flat(self) -> dict[str, Any]:
        """Plain data under dotted keys."""
        return flatten(self.tree())

    def identity(self) -> dict[str, Any]:
        """As `flat`, but it also differs where only a secret does. Compare settings by this."""
        digests = secrets.digests(self._values())
        return self.flat() | {f"the value of {key}": digest for key, digest in digests.items()}

    def stored(self) -> dict[str, Any]:
        """The `tree`, and which of its texts are lookups rather than the user's own `${`."""
        paths = [list(path) for path, value in leaves(self.revealed()) if isinstance(value, Secret)]
        return self.tree() | ({_LOOKUPS: paths} if paths else {})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Looks up what it can. Only `require_secrets` minds what is missing."""
        tree = dict(stored)
        paths = [dotted(path) for path in tree.pop(_LOOKUPS, ())]

        def restored(path: Path, value: Any) -> Any:
            return (
                Secret.look_up(value) if isinstance(value, str) and dotted(path) in paths else value
            )

        return cls.parse(map_leaves(restored, tree) if paths else tree)

    def require_secrets(self) -> None:
        """Call before the values reach an env or a network."""
        secrets.require(self._values(), self.place)

    def with_secrets_of(self, other: Self) -> Self:
        """Settings that were read back from the store, with the secrets that `other` still has."""
        mine, theirs = self.revealed(), dict(leaves(other.revealed()))

        def supplied(path: Path, value: Any) -> Any:
            return theirs.get(path, value) if secrets.is_secret(path, value) else value

        return self.parse(map_leaves(supplied, mine)) if secrets.has_secret(mine) else self

    def revealed(self) -> dict[str, Any]:
        """The `tree` with its secrets. Never store or show it."""
        return dict(simplified(self._values()))

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with these dotted keys changed."""
        return self.parse(changed(self._values(), changes))

    def _values(self) -> dict[str, Any]:
        """Unlike `model_dump`, this leaves users' own objects as they are."""
        fields = type(self).model_fields.items()
        values = {field.alias or name: getattr(self, name) for name, field in fields}
        return {
            key: value._values() if isinstance(value, Section) else value
            for key, value in (values | (self.model_extra or {})).items()
        }


def _types_in(annotation: Any) -> Iterator[type]:
    if isinstance(annotation, type):
        yield annotation
    for argument in get_args(annotation):
        yield from _types_in(argument)


def _explain(error: ValidationError, tree: Mapping[str, Any], prefix: str, known: list[str]) -> str:
    """One line for each bad key."""
    by_key: dict[str, list[ErrorDetails]] = {}
    for problem in error.errors():
        by_key.setdefault(prefix + _key_of(problem, tree), []).append(problem)
    return "\n".join(_line(key.rstrip("."), problems, known) for key, problems in by_key.items())


def _key_of(problem: ErrorDetails, tree: Any) -> str:
    """Pydantic's location also names the members of unions; keep only the user's keys."""
    path = []
    for part in problem["loc"]:
        if isinstance(tree, Mapping) and (part in tree or problem["type"] == "missing"):
            path.append(str(part))
            tree = tree.get(part)
    return ".".join(path)


def _line(key: str, problems: list[ErrorDetails], known: list[str]) -> str:
    first = problems[0]
    if first["type"] == "extra_forbidden":
        inner = next(iter(flatten({key: first["input"]})))
        others = [other for other in known if not f"{inner}.".startswith(f"{other}.")]
        return f"Unknown key {inner}.{suggestion(inner, others)}"
    if first["type"] == "missing" and isinstance(first["input"], Mapping):
        return f"{key} is missing: give it a value."
    if first["type"] == "value_error" and isinstance(first["input"], Mapping):
        return first["msg"].removeprefix("Value error, ")
    # Where a key takes several forms, a broken bound says more than a mismatch of type.
    problems = [problem for problem in problems if "_than" in problem["type"]] or problems
    wanted = " or ".join(dict.fromkeys(map(_wanted, problems))).replace(" or should be", " or")
    return f"{key}={secrets.shown(problems[0]['input'], (key,))!r}: {wanted}."


def _wanted(problem: ErrorDetails) -> str:
    if problem["type"] == "missing":
        return "should be a longer list"
    if problem["type"] == "model_type":
        return "is a section, so set the keys inside it"
    text = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return text.partition(", unable to")[0].replace("tuple", "list")
