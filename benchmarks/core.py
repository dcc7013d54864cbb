"""RAIRL's updates a second over all members of a pack, without Ray or sampling.

python benchmarks/core.py [--gpu] [--members 1 64]
"""

import argparse
import time
from functools import partial

from rairl_ray import load_demos
from rairl_ray.envs.make import make_env
from rairl_ray.learning.fast_path import use_threads
from rairl_ray.learning.pack import Pack
from rairl_ray.learning.sampler import Sampler
from rairl_ray.settings import METHODS

ENV, SECONDS = "HalfCheetah-v5", 5
EQUAL_WORK = {
    "actor_hidden": [256, 256],
    "critic_hidden": [256, 256],
    "train_batch_size": 256,
    "n_step": 1,
}


def rate(members: int, config: dict[str, object]) -> float:
    settings = [METHODS["RAIRL"].resolve(config | {"seed": n}, False) for n in range(members)]
    sampler = Sampler(partial(make_env, ENV), range(members))
    pack = Pack(settings, sampler.spaces, load_demos(ENV))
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
