"""Updates per CPU-second on one core, beside RLlib's SAC, Stable-Baselines3's and SBX's.

    .ci/offline python benchmarks/speed.py [--sbx PYTHON]

Everything runs on HalfCheetah at 256x256, batch 256 and one update a step. Our figures come from
`rllib train` and count all of its processes, Ray's daemons too; the peers' count one process.
Needs the test extra. SBX needs an environment of its own:  pip install sbx-rl 'gymnasium[mujoco]'
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

STEPS, PEER_SECONDS = 13_000, 20
RAY_DAEMONS = ("gcs_server", "raylet", "dashboard", "monitor.py", "agent", "ray::IDLE")


def measure_command(algo: str, folder: str, cold: bool) -> dict[str, float]:
    sizes = {"actor_hidden": [256, 256], "critic_hidden": [256, 256], "train_batch_size": 256}
    config = sizes | {"evaluation_interval": 4, "evaluation_duration": 1}
    command = [Path(sys.executable).with_name("rllib"), "train", "-a", algo, "-e", "HalfCheetah-v5"]
    command += ["-c", json.dumps(config), "-s", json.dumps({"env_steps": STEPS})]
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/cache"}
    results = Path(folder, f"{algo}-{cold}")
    started = time.monotonic()
    process = psutil.Popen(
        [*command, "--storage-path", results], env=environment, stdout=sys.stderr
    )
    marks, peak, compiler_peak = {}, 0, 0
    while process.poll() is None:
        time.sleep(0.2)
        cpu = memory = compiler = 0
        with suppress(psutil.Error):
            for one in (process, *process.children(recursive=True)):
                cpu += sum(one.cpu_times()[:4])
                words = " ".join(one.cmdline())
                if not any(name in words for name in RAY_DAEMONS):
                    # Proportional, so that libraries which two processes share count once.
                    size = one.memory_full_info().pss
                    memory, compiler = memory + size, compiler + size * ("cc1plus" in words)
            peak, compiler_peak = max(peak, memory), max(compiler_peak, compiler)
            for rows in results.glob("*/*/results.jsonl"):
                for line in rows.read_text().split("\n")[:-1]:
                    marks.setdefault(json.loads(line)["updates"], cpu)
    if process.returncode:
        sys.exit("rllib train failed")
    # The first row comes before compiling, and the last with the shutdown.
    (first, first_cpu), *_, (last, last_cpu) = list(marks.items())[1:-1]
    rate = (last - first) / (last_cpu - first_cpu)
    memory = {"peak_mb": peak / 1e6, "compiler_mb": compiler_peak / 1e6}
    return {"rate": rate, **memory, "wall_seconds": time.monotonic() - started}


def measure_peer(peer: str, python: str) -> float:
    command = [python, Path(__file__).parent / "peers" / "sac.py", peer, str(PEER_SECONDS)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return float(output.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sbx", metavar="PYTHON", help="an interpreter that has sbx-rl")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    pythons = {"rllib": sys.executable, "sb3": sys.executable, "sbx": args.sbx}
    peers = {peer: measure_peer(peer, python) for peer, python in pythons.items() if python}
    with tempfile.TemporaryDirectory() as folder:
        cases = (("RAIRL", True), ("RAIRL", False), ("RAC", True))
        ours = {case: measure_command(case[0], folder, case[1]) for case in cases}
    for peer, rate in peers.items():
        print(f"{peer} SAC: {rate:.0f} updates per CPU-second")
    for (algo, cold), found in ours.items():
        ratios = ", ".join(f"{found['rate'] / rate:.1f}x {peer}" for peer, rate in peers.items())
        print(
            f"{algo} ({'first compile' if cold else 'cached'}): {found['rate']:.0f} ({ratios}); "
            f"peak {found['peak_mb']:.0f} MB (the compiler's: {found['compiler_mb']:.0f}); "
            f"{STEPS:,} steps in {found['wall_seconds']:.0f} s"
        )


if __name__ == "__main__":
    main()
