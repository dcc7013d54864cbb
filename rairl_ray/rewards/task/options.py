"""What the user can tell the task reward."""

from rairl_ray.demos import Demonstrations
from rairl_ray.errors import InputError
from rairl_ray.options import Options
from rairl_ray.rewards.task.features import FeaturesName, describer
from rairl_ray.spaces import Spaces


class TaskRewardOptions(Options):
    observation_names: tuple[str, ...] | None = None
    reward_features: FeaturesName = None

    def check(self, spaces: Spaces, demos: Demonstrations) -> None:
        names, size = self.observation_names, spaces.observation_size
        if names is not None and not len(set(names)) == len(names) == size:
            raise InputError(
                f"'observation_names' needs {size} different names, one for each observation "
                f"column, but has {len(set(names))} among {len(names)}."
            )
        if self.reward_features:
            few = demos.take(slice(7))
            describe = describer(spaces, self.reward_features)
            describe(few.observations, few.next_observations, spaces.encode(few.actions))
