"""Speed beside the peers, on one core and in one run.

    ./run python benchmarks/compare.py HalfCheetah-v4.npz [--only updates|score] [--seeds N ...]

Each peer is first installed in an environment of its own, below benchmarks/.peers. The measuring
then has only loopback. Our figures come from `rllib train`, and count all of its processes with
Ray's daemons, the cloning baseline and every evaluation. A peer's count its own process.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from core import EQUAL_WORK
from watching import run_peer, use_one_core, watch_training

from rairl_ray.analysis.statistics import TARGET_SCORE, first_reaching

HERE = Path(__file__).absolute().parent
PEERS = {
    "rllib": ["ray[rllib]==2.61.*"],
    "sb3": ["stable-baselines3==2.9.*"],
    "sbx": ["sbx-rl==0.28.*"],
    "imitation": ["imitation==1.0.1"],
}
COMMON = ["torch==2.13.0", "gymnasium[mujoco]"]
TIMED = EQUAL_WORK | {"updates_per_step": 1, "evaluation_duration": 1}
OURS = {
    "RAIRL": ("RAIRL", TIMED),
    "RAC": ("RAC", TIMED),
    "RAC without layer norm, as the peers are": ("RAC", TIMED | {"critic_layer_norm": False}),
}
ROUNDS, PEER_SECONDS, MAX_STEPS = 3, 8, 16_000


def python_of(peer: str) -> Path:
    return HERE / ".peers" / peer / "bin" / "python"


def install(peer: str) -> None:
    python = python_of(peer)
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
    pip = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *COMMON, *PEERS[peer]], check=True)


def updates(args: argparse.Namespace) -> None:
    """Updates per CPU-second on HalfCheetah, with sampling. Turns even out the machine's drift."""
    rates: dict[str, list[float]] = {name: [] for name in (*OURS, "sbx", "sb3", "rllib")}
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(ROUNDS):
            for name, own in rates.items():
                if name in PEERS:
                    own += run_peer(python_of(name), "sac.py", name, PEER_SECONDS)
                    continue
                algo, config = OURS[name]
                rows, _ = watch_training(algo, "HalfCheetah-v5", config, 7000, cache)
                counts = rows.set_index("env_steps")[["updates", "all_cpu_seconds"]]
                span = counts.loc[6000] - counts.loc[2000]
                own.append(span["updates"] / span["all_cpu_seconds"])
    medians = {name: statistics.median(own) for name, own in rates.items()}
    for name, rate in medians.items():
        rounds = ", ".join(f"{one:.0f}" for one in rates[name])
        ratios = ", ".join(
            f"{rate / medians[peer]:.2f}x {peer}" for peer in medians if peer in PEERS
        )
        print(f"{name}: {rate:.0f} updates per CPU-second ({rounds}); {ratios}", flush=True)


def score(args: argparse.Namespace) -> None:
    """CPU-seconds until HalfCheetah reaches 0.9 without a warm start."""
    seconds: dict[str, list[float]] = {"first compile": [], "cached": [], "imitation": []}
    for seed in args.seeds:
        config = {"demos": args.demos, "warm_start": False, "seed": seed}
        with tempfile.TemporaryDirectory() as cache:
            for state in ("first compile", "cached"):
                rows, peak = watch_training("RAIRL", "HalfCheetah-v4", config, MAX_STEPS, cache)
                row = first_reaching(rows.assign(run_id=state)).loc[state]
                seconds[state].append(row.all_cpu_seconds)
                print(
                    f"seed {seed}, RAIRL, {state}: {row.all_cpu_seconds:.1f} CPU-s, "
                    f"{row.env_steps:,.0f} steps, {peak:.0f} MB; cloning {row.clone_score:.2f}"
                )
        target = row.random_return + TARGET_SCORE * (row.demo_return - row.random_return)
        steps, theirs = run_peer(python_of("imitation"), "airl.py", args.demos, target, seed)
        seconds["imitation"].append(theirs)
        print(f"seed {seed}, imitation's AIRL: {theirs:.0f} CPU-s, {steps:,.0f} steps", flush=True)
    medians = {name: statistics.median(own) for name, own in seconds.items()}
    for name, median in medians.items():
        print(f"{name}: {median:.1f} CPU-s, {medians['imitation'] / median:.1f} times fewer")


def main() -> None:
    parts = {"updates": updates, "score": score}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demos", type=os.path.abspath)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[600, 601, 602])
    parser.add_argument("--installed", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not args.installed:
        for peer in PEERS:
            install(peer)
        offline = HERE.parent / ".ci" / "offline"
        os.execv(offline, [offline, sys.executable, *sys.argv, "--installed"])
    use_one_core()
    for name in [args.only] if args.only else parts:
        parts[name](args)


if __name__ == "__main__":
    main()
