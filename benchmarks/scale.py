"""Time and memory of everything but the update, on small and large inputs.

.ci/offline python benchmarks/scale.py [loading report commands sampling runners packs large]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import psutil

BIN = Path(sys.executable).parent


def measure(*command: object, **environment: str) -> tuple[float, float, float]:
    """Wall seconds, CPU-seconds and the peak megabytes of a command's own process."""
    started = time.monotonic()
    process = subprocess.Popen(
        list(map(str, command)), env=os.environ | environment, stdout=subprocess.DEVNULL
    )
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        # The peak that wait4 gives would include this process's memory at the fork.
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM" in status else peak
        time.sleep(0.01)
    if ended[1]:
        sys.exit(f"{command} failed")
    return time.monotonic() - started, ended[2].ru_utime + ended[2].ru_stime, peak / 1e3


def show(label: str, *command: object) -> None:
    wall, _, peak = measure(*command)
    print(f"{label}: {wall:.2f} s, {peak:.0f} MB", flush=True)


def loading(folder: Path) -> None:
    import h5py
    import pandas as pd

    for rows in (1_000_000, 10_000_000):
        rng = np.random.default_rng(0)
        states = rng.random((rows + 1, 11), np.float32)
        arrays = {"obs": states[:-1], "actions": rng.random((rows, 3), np.float32)}
        arrays |= {"rewards": states[1:, 0], "dones": np.arange(rows) % 1000 == 999}
        arrays["next_obs"] = states[1:] + arrays["dones"][:, None]
        np.savez(folder / "d.npz", **arrays)
        with h5py.File(folder / "d.h5", "w") as file:
            file.update(arrays)
        parts = [pd.DataFrame(array).add_prefix(f"{key}_") for key, array in arrays.items()]
        table = pd.concat(parts, axis=1).rename(columns={"rewards_0": "reward", "dones_0": "done"})
        table.to_parquet(folder / "d.parquet")
        if rows == 1_000_000:
            table.to_csv(folder / "d.csv", index=False)
        size = sum(array.nbytes for array in arrays.values()) / 1e6
        for path in sorted(folder.glob("d.*")):
            inspect = (BIN / "rairl", "demos", "inspect", path, "--env", "Hopper-v5")
            show(f"inspect {rows:,} transitions ({size:.0f} MB) from {path.suffix}", *inspect)
            path.unlink()


def report(folder: Path) -> None:

    from rairl_ray.storage.run_folder import RunFolder

    rng = np.random.default_rng(0)
    keys = [f"discriminator_{name}" for name in ("loss", "slope", "on_expert", "on_agent")]
    keys += ["actor_loss", "critic_loss", "q_mean", "reward_mean", "regularizer_mean"]
    keys += ["cpu_seconds", "eval_return", "score", "clone_score", "divergence_q2"]
    for number, (env, q, k, seed) in enumerate(np.ndindex(4, 5, 5, 10)):
        run, config = RunFolder(folder / str(number)), {"q": 1 + q / 4, "k": 1 + k, "seed": seed}
        facts = {"algo": "RAIRL", "env": f"Task{env}", "env_config": {}, "status": "finished"}
        run.update_info(run_id=str(number), config=config, identity=config, **facts)
        rows = [
            dict(zip(keys, rng.random(len(keys)), strict=True), env_steps=n) for n in range(200)
        ]
        (run.path / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    show("report on 1,000 runs of 200 evaluations", BIN / "rairl", "report", folder)
    show("results --csv on the same", BIN / "rairl", "results", folder, "--csv")


def commands(folder: Path) -> None:
    rairl = BIN / "rairl"
    show("--help", rairl, "--help")
    show("inspect a bundled set", rairl, "demos", "inspect", "Ant-v5", "--env", "Ant-v5")
    config = {"min_sample_timesteps_per_iteration": 1050, "total_steps": 100_000}
    config |= {"evaluation_interval": 1}
    train = (rairl, "train", "-e", "HalfCheetah-v5", "-c", json.dumps(config), "-n", "run")
    for cache in ("cold", "warm"):
        stop, started = ("-s", '{"env_steps": 1050}', "--storage-path", folder / cache), time.time()
        show(f"train through its first 50 updates and exit, {cache} cache", *train, *stop)
        (rows,) = (folder / cache).glob("*/*/results.jsonl")
        print(f"  of which until they are evaluated: {rows.stat().st_mtime - started:.1f} s")
    show("evaluate", rairl, "evaluate", folder / "warm")
    show("export", rairl, "export", folder / "warm", "--out", folder / "export")


def sampling(folder: Path) -> None:

    from rairl_ray import Trainer
    from rairl_ray.engine.processor import use_threads
    from rairl_ray.envs.make import make_env
    from rairl_ray.rollout.sampler import Sampler

    use_threads(1)
    for name, width in product(("HalfCheetah-v5", "Hopper-v5", "Ant-v5"), (128, 256)):
        make, shares = partial(make_env, name), []
        policy = Trainer("BC", name, actor_hidden=[width, width]).policy.pack
        for envs in (1, 5, 16):
            turns = []
            for seed in range(7):
                sampler = Sampler(make, [seed], envs)
                started = time.process_time()
                (episodes,) = sampler.serve(policy, 900, 0, {}).episodes.members
                seconds = (time.process_time() - started) / (900 * envs)
                turns.append(bare_step_seconds(make(), episodes, envs) / seconds)
            shares.append(f"{np.median(turns):.0%}")
        print(f"{name}, {width} x {width}, with 1, 5 and 16 environments: {', '.join(shares)}")


def bare_step_seconds(env: Any, episodes: dict[str, np.ndarray], count: int) -> float:
    """On the sampler's own episodes, since a step's cost depends on the contacts in it."""
    steps, started = 0, time.process_time()
    for index in range(count):
        for seed in episodes[f"env{index}.seed"].tolist():
            env.reset(seed=seed)
        for action in episodes[f"env{index}.actions"]:
            env.step(action)
            steps += 1
    return (time.process_time() - started) / steps


def runners(folder: Path) -> None:
    from rairl_ray import RACConfig

    rates = []
    for count in (1, 2):
        config = RACConfig().environment("Hopper-v5").training(actor_hidden=[128, 128])
        config.env_runners(num_env_runners=count, rollout_fragment_length=250)
        algorithm = config.env_runners(num_envs_per_env_runner=4).build_algo()
        algorithm.sample()
        started, steps = time.monotonic(), algorithm.loop.env_steps
        for _ in range(40):
            algorithm.sample()
        rates.append((algorithm.loop.env_steps - steps) / (time.monotonic() - started))
        algorithm.stop()
    print(f"Hopper, one and two runners: {rates[0]:.0f}, {rates[1]:.0f} steps/s")


def large(folder: Path) -> None:
    """Humanoid with a million demonstrations, until its replay is full and beyond."""
    import torch

    from rairl_ray import RAIRLConfig, load_reward

    rng, rows, process = np.random.default_rng(0), 1_000_000, psutil.Process()
    demos = {
        "observations": rng.standard_normal((rows, 348), np.float32),
        "actions": rng.uniform(-0.4, 0.4, (rows, 17)).astype(np.float32),
        "truncations": np.arange(rows) % 1000 == 999,
    }
    config = RAIRLConfig().environment("Humanoid-v5")
    config.training(demos=demos, fast_path=True, evaluation_interval=0)

    def timed(label: str, action: Callable[[], Any]) -> Any:
        started, result = time.process_time(), action()
        memory = process.memory_info().rss / 1e6
        print(
            f"{label}: {time.process_time() - started:.1f} CPU-s, then {memory:.0f} MB", flush=True
        )
        return result

    algorithm = timed("build", config.build_algo)
    timed("baselines, compiling and 2,000 steps", lambda: [algorithm.train() for _ in range(2)])
    timed("5,000 steps", lambda: [algorithm.train() for _ in range(5)])
    replay = algorithm.loop.pack.replay
    filler, starts = replay.columns.part(slice(5000)), torch.zeros(1, 5000, dtype=torch.bool)
    timed("filling the replay", lambda: [replay.add(filler, starts, 1) for _ in range(200)])
    for _ in range(3):
        timed("10,000 steps with a full replay", lambda: [algorithm.train() for _ in range(10)])
    path = timed("a checkpoint", partial(algorithm.save_to_path, folder))
    states, actions = demos["observations"][:100_000], demos["actions"][:100_000]
    timed("100,000 rewards", lambda: load_reward(path)(states, actions, states, False))
    algorithm.stop()


def packs(folder: Path) -> None:
    grid = {"q": {"grid_search": [1, 1.5, 2]}, "seed": {"grid_search": list(range(8))}}
    small = {f"{name}_hidden": [16] for name in ("actor", "critic", "reward")}
    config = json.dumps(grid | small | {"cloning_steps": 300, "evaluation_interval": 1})
    sweep = (BIN / "rairl", "train", "-e", "rairl/DenseBandit-v0", "-c", config)
    sweep += ("--storage-path", folder, "-s")
    # A stop that is not only a step count gives every run a trial of its own.
    cases = [("packed", "", "offline"), ("packed", "", "disabled")]
    for label, more, mode in [*cases, ("a trial a run", ', "time_total_s": 1e9', "offline")]:
        before = psutil.cpu_times()
        wall, _, peak = measure(*sweep, f'{{"env_steps": 4000{more}}}', WANDB_MODE=mode)
        busy = psutil.cpu_times().user - before.user
        print(f"24 runs, {label}, W&B {mode}: {wall:.1f} s, {busy:.0f} CPU-s, driver {peak:.0f} MB")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (loading, report, commands, sampling, runners, packs, large)
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = (
                f"{scratch}/cache"
            )
            parts[name](Path(scratch))
