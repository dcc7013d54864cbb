"""What a run asks of Ray."""

from collections.abc import Mapping
from typing import Any

from rairl_ray.settings import LoopOptions, RunOptions, Settings


def bundles(settings: Settings, rllib: Mapping[str, Any]) -> list[dict[str, float]]:
    """A trial's resources: the learner's, then each remote runner's."""
    options = settings[RunOptions]
    learner = {"CPU": options.num_cpus_for_main_process, "GPU": options.num_gpus}
    runner = {"CPU": rllib.get("num_cpus_per_env_runner", 1)}
    for bundle, owner in ((learner, "for_main_process"), (runner, "per_env_runner")):
        bundle.update(rllib.get(f"custom_resources_{owner}") or {})
    runners = settings[LoopOptions].num_env_runners if LoopOptions in settings else 0
    return [learner, *[runner] * runners]
