"""CPU-seconds until HalfCheetah reaches a score of 0.9, beside `imitation`'s tuned AIRL.

    .ci/offline python benchmarks/time_to_score.py HalfCheetah-v4.npz PYTHON [--seed N]

PYTHON has an environment of its own:  pip install imitation==1.0.1 'gymnasium[mujoco]'
Our figure counts start-up, Ray's daemons, compiling, the cloning baseline and every evaluation.
"""

import argparse
import os
import tempfile

from watching import run_peer, use_one_core, watch_training

from rairl_ray.analysis.statistics import TARGET_SCORE, first_reaching

STEPS = 16_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=os.path.abspath)
    parser.add_argument("python")
    parser.add_argument("--seed", type=int, default=200)
    args = parser.parse_args()
    use_one_core()
    config, ours = {"demos": args.demos, "warm_start": False, "seed": args.seed}, {}
    with tempfile.TemporaryDirectory() as cache:
        for state in ("first compile", "cached"):
            rows, _ = watch_training("RAIRL", "HalfCheetah-v4", config, STEPS, cache)
            ours[state] = first_reaching(rows.assign(run_id=state)).loc[state]
    first = rows.iloc[0]
    target = first.random_return + TARGET_SCORE * (first.demo_return - first.random_return)
    steps, seconds = run_peer(args.python, "airl.py", args.demos, target, args.seed)
    print(f"imitation's AIRL: {seconds:.0f} CPU-s, {steps:,.0f} steps")
    for state, row in ours.items():
        print(
            f"RAIRL ({state}): {row.all_cpu_seconds:.0f} CPU-s, {row.env_steps:,.0f} steps; "
            f"{seconds / row.all_cpu_seconds:.1f} times fewer. Cloning: {row.clone_score:.2f}."
        )


if __name__ == "__main__":
    main()
