"""Checked groups of settings, and the kinds of value that they hold."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rairl_ray.errors import InputError


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


_Number = BeforeValidator(_number)
Positive = Annotated[float, Field(gt=0), _Number]
Weight = Annotated[float, Field(ge=0), _Number]
Count = Annotated[int, Field(ge=0), _Number]
Size = Annotated[int, Field(ge=1), _Number]
Layers = Annotated[tuple[Annotated[Size, Field(le=8192)], ...], Field(min_length=1, max_length=16)]

# Marks a number in which the members of a pack may differ.
PER_MEMBER = "per member"


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


def member_keys(groups: Iterable[type[Options]]) -> list[str]:
    fields = (item for group in groups for item in group.model_fields.items())
    return [key for key, field in fields if PER_MEMBER in field.metadata]


Parsed = TypeVar("Parsed", bound=BaseModel)


def parse(kind: type[Parsed], given: Mapping[str, Any]) -> Parsed:
    try:
        return kind(**given)
    except ValidationError as error:
        first = error.errors()[0]
        key, rule = str(first["loc"][0]), first["msg"].partition(" should ")[2]
        reason = f"it should {rule}" if rule else first["msg"].lower()
        raise InputError(f"Setting '{key}' is {given.get(key)!r}, but {reason}.") from None
