"""The `demo_*` settings."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from rairl_ray.options import Count, Options, Size


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, int) else value


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("Input should be [low, high]")
    return bounds


class Reading(Options):
    """How to read demonstrations."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    demo_columns: dict[str, str | list[str]] = Field({})
    demo_drop_columns: Annotated[list[int], BeforeValidator(_listed)] = Field([])
    demo_action_range: Annotated[tuple[float, float], AfterValidator(_rising)] | None = None
    demo_boundaries: Size | list[Count] | Literal["jumps"] | None = None
    demo_observed: Literal["before", "after"] | None = None
    demo_check_dynamics: bool = True
    demo_episodes: Size | list[int] | Annotated[str, Field(pattern=":")] | None = None
    demo_subsample: Size = 1
