"""From a config to what a run learns from. This needs neither torch nor Ray."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rairl_ray.bundled import bundled_defaults
from rairl_ray.demos import Demonstrations
from rairl_ray.demos.load import demos_for
from rairl_ray.demos.reading import Reading
from rairl_ray.demos.without_simulator import infer_facts
from rairl_ray.envs.facts import EnvFacts
from rairl_ray.envs.make import EnvLike
from rairl_ray.errors import InputError
from rairl_ray.methods import METHODS, Method
from rairl_ray.settings import CloningOptions, LoopOptions, Settings, SpaceOptions


@dataclass(frozen=True)
class Problem:
    """`implied` has the settings that follow from the environment and the demonstrations."""

    facts: EnvFacts
    demos: Demonstrations | None
    implied: dict[str, Any]

    @classmethod
    def read(
        cls, method: Method, env: EnvLike | None, facts: EnvFacts | None, given: Mapping[str, Any]
    ) -> "Problem":
        """`facts` are those of `env`, if there is one."""
        if facts is None and method.needs_simulator:
            able = " and ".join(
                name for name, other in METHODS.items() if not other.needs_simulator
            )
            raise InputError(
                f"No environment is given. Set 'env', such as 'env: Hopper-v5'. "
                f"Only {able} do without one."
            )
        if not method.imitates:
            assert facts
            return cls(facts, None, {})
        settings = method.check(given)
        implied = bundled_defaults(settings[CloningOptions].demos, env)
        source, reading = implied["demos"], settings[Reading]
        if facts is None:
            spaces = settings[SpaceOptions]
            facts = infer_facts(source, reading, spaces.observation_space, spaces.action_space)
            implied |= {f"{key}_space": space for key, space in facts.spaces.to_json().items()}
        return cls(facts, demos_for(source, facts, reading), implied)

    @property
    def has_simulator(self) -> bool:
        return self.facts.make is not None

    def resolve(self, method: Method, given: Mapping[str, Any]) -> Settings:
        given = {key: value for key, value in given.items() if value is not None}
        values = self.implied | given
        settings = method.resolve(values, self.facts.spaces.discrete, self.has_simulator)
        if self.demos:
            method.check_problem(settings, self.facts.spaces, self.demos)
        if self.has_simulator:
            for key in set(SpaceOptions.model_fields) & set(given):
                raise InputError(f"'{key}' is for runs without 'env', which has its own.")
        elif method.iterates and settings[LoopOptions].num_env_runners:
            raise InputError("'num_env_runners' needs an 'env' for them to run.")
        return settings
