"""Which runs train together, and about how long they take."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rairl_ray.experiments.planning import Run
from rairl_ray.settings import (
    CriticOptions,
    EngineOptions,
    LoopOptions,
    PolicyOptions,
    RunOptions,
    Settings,
)

# On a CPU, a pack saves the fixed cost of each call, which matters most for small networks.
_MAX_BY_WIDTH, _MAX_WIDER, _MAX_ON_GPU = {64: 32, 128: 9}, 4, 128
# A rough model of one core on the fast path.
_START_SECONDS, _CALL_SECONDS, _FLOPS = 20, 5e-4, 2.5e11
_PASSES = {"actor_hidden": 4, "critic_hidden": 12, "reward_hidden": 5}


def make_packs(runs: Sequence[Run], resources: Mapping[str, float]) -> list[list[Run]]:
    """As few packs as leave no core or GPU idle."""
    groups = defaultdict(list)
    for run in runs:
        groups[run.shape].append(run)
    packs = []
    for group in groups.values():
        settings = group[0].settings
        share = math.ceil(slots(group[0], resources) * len(group) / len(runs))
        count = max(share, math.ceil(len(group) / _largest_pack(settings) / share) * share)
        packs += [group[first::count] for first in range(min(count, len(group)))]
    return packs


def slots(run: Run, resources: Mapping[str, float]) -> int:
    """How many trials like this fit at once."""
    needs = {kind: sum(bundle.get(kind, 0) for bundle in run.bundles) for kind in ("CPU", "GPU")}
    return max(1, int(min(resources.get(kind, 0) / need for kind, need in needs.items() if need)))


def estimate_seconds(
    packs: Sequence[Sequence[Run]], steps: int, resources: Mapping[str, float]
) -> float:
    lanes = [0.0] * slots(packs[0][0], resources)
    for pack in packs:
        lanes[lanes.index(min(lanes))] += _pack_seconds(pack, steps)
    return max(lanes)


def _pack_seconds(pack: Sequence[Run], steps: int) -> float:
    run, settings = pack[0], pack[0].settings
    if not run.method.iterates:
        return _START_SECONDS
    networks = run.method.networks_of(settings.flat()).items()
    weights = sum(
        _PASSES[name] * sum(w * w + 32 * w for w in sizes[1:]) for name, sizes in networks
    )
    rows = len(pack) * settings[EngineOptions].train_batch_size
    update = _CALL_SECONDS + 2 * rows * weights / _FLOPS
    # Evaluations take a few steps for each one of training.
    sampling = 4 * steps * len(pack) * run.seconds_per_step
    return _START_SECONDS + settings[LoopOptions].updates_due(steps) * update + sampling


def _largest_pack(settings: Settings) -> int:
    if settings[RunOptions].num_gpus:
        return _MAX_ON_GPU
    critics = CriticOptions in settings
    widest = max(
        settings[CriticOptions].critic_hidden if critics else settings[PolicyOptions].actor_hidden
    )
    return next((most for width, most in _MAX_BY_WIDTH.items() if widest <= width), _MAX_WIDER)
