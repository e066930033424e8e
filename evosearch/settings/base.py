"""What every section of the settings shares: strict validation, with errors a user can act on."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from evosearch.errors import UserError
from evosearch.settings.keys import changed, flatten, plain, suggestion

Count = Annotated[int, Field(ge=1, le=10**9)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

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

    def tree(self) -> dict[str, Any]:
        """Nested plain data, ready for YAML or JSON."""
        return dict(plain(self._values()))

    def flat(self) -> dict[str, Any]:
        """Plain data under dotted keys."""
        return flatten(self.tree())

    def replace(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with these dotted keys changed."""
        return self.parse(changed(self._values(), changes))

    def _values(self) -> dict[str, Any]:
        """Unlike `model_dump`, this leaves users' own objects as they are."""
        aliases = {name: field.alias for name, field in type(self).model_fields.items()}
        return {
            aliases.get(name) or name: value._values() if isinstance(value, Section) else value
            for name, value in self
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
    return f"{key}={plain(problems[0]['input'])!r}: {wanted}."


def _wanted(problem: ErrorDetails) -> str:
    if problem["type"] == "missing":
        return "should be a longer list"
    if problem["type"] == "model_type":
        return "is a section, so set the keys inside it"
    text = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    return text.partition(", unable to")[0].replace("tuple", "list")
