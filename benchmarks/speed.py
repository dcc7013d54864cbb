"""Updates per CPU-second on one core, beside RLlib's SAC, Stable-Baselines3's and SBX's.

    .ci/offline python benchmarks/speed.py [--sbx PYTHON]

Everything runs on HalfCheetah at 256x256, batch 256 and one update a step. Our figures come from
`rllib train` and count all of its processes, Ray's daemons too; the peers' count one process.
Needs the test extra. SBX needs an environment of its own:  pip install sbx-rl 'gymnasium[mujoco]'
"""

import argparse
import sys
import tempfile

from watching import run_peer, use_one_core, watch_training

STEPS, PEER_SECONDS = 13_000, 20
CONFIG = {
    "actor_hidden": [256, 256],
    "critic_hidden": [256, 256],
    "train_batch_size": 256,
    "updates_per_step": 1,
    "evaluation_interval": 4,
    "evaluation_duration": 1,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sbx", metavar="PYTHON", help="an interpreter that has sbx-rl")
    pythons = {"rllib": sys.executable, "sb3": sys.executable, "sbx": parser.parse_args().sbx}
    use_one_core()
    peers = {}
    for peer, python in pythons.items():
        if python:
            (peers[peer],) = run_peer(python, "sac.py", peer, PEER_SECONDS)
            print(f"{peer} SAC: {peers[peer]:.0f} updates per CPU-second")
    with tempfile.TemporaryDirectory() as cache:
        for algo, state in (
            ("RAIRL", "first compile"),
            ("RAIRL", "cached"),
            ("RAC", "own compile"),
        ):
            rows, peak = watch_training(algo, "HalfCheetah-v5", CONFIG, STEPS, cache)
            # The first row comes before compiling.
            counts = rows.set_index("env_steps")[["updates", "all_cpu_seconds"]]
            span = counts.loc[12_000] - counts.loc[4000]
            rate = span["updates"] / span["all_cpu_seconds"]
            ratios = ", ".join(f"{rate / theirs:.1f}x {peer}" for peer, theirs in peers.items())
            print(f"{algo} ({state}): {rate:.0f} ({ratios}); peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
