"""RAIRL's updates a second over all members of a pack, without Ray or sampling.

python benchmarks/core.py [--gpu] [--members 1 64]
"""

import argparse
import time

from rairl_ray.engine.processor import use_threads
from rairl_ray.methods import METHODS
from rairl_ray.rollout.sampler import Sampler
from rairl_ray.training.loop import Loop

ENV, SECONDS = "HalfCheetah-v5", 5
EQUAL_WORK = {
    "actor_hidden": [256, 256],
    "critic_hidden": [256, 256],
    "train_batch_size": 256,
    "n_step": 1,
}


def rate(members: int, config: dict[str, object]) -> float:
    loop = Loop(METHODS["RAIRL"], ENV, {}, config, [{"seed": n} for n in range(members)])
    pack, sampler = loop.pack, Sampler(loop.problem.facts.make, range(members))
    pack.observe(sampler.sample(pack.policy(), 1000, 0))
    pack.learn(50)
    first, started = pack.updates, time.monotonic()
    while time.monotonic() - started < SECONDS:
        pack.learn(50)
    return members * (pack.updates - first) / (time.monotonic() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--members", type=int, nargs="+", default=[1, 8])
    args = parser.parse_args()
    use_threads(1)
    for label, sizes in (("defaults", {}), ("256x256, batch 256", EQUAL_WORK)):
        for members in args.members:
            config = sizes | {"num_gpus": int(args.gpu), "fast_path": True}
            print(f"{label}, {members} members: {rate(members, config):,.0f} updates/s", flush=True)


if __name__ == "__main__":
    main()
