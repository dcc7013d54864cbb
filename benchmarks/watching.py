"""Running `rllib train` and a peer, and measuring them from outside."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil

RAY_DAEMONS = ("gcs_server", "raylet", "dashboard", "monitor.py", "agent", "Agent", "ray::IDLE")


def use_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def watch_training(
    algo: str, env: str, config: dict[str, object], steps: int, cache: str
) -> tuple[pd.DataFrame, float]:
    """The run's rows with `all_cpu_seconds`, which counts Ray's daemons too; and its peak MB."""
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("rllib"), "train", "-a", algo, "-e", env]
        command += ["-c", json.dumps(config), "-s", json.dumps({"env_steps": steps})]
        environment = os.environ | {"XDG_CACHE_HOME": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
        process = psutil.Popen([*command, "--storage-path", folder], env=environment, stdout=2)
        rows, peak, polls = [], 0, 0
        while process.poll() is None:
            time.sleep(0.1)
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                cpu = sum(sum(one.cpu_times()[:4]) for one in family)
                # Reading the memory is slow, and the rows must be seen in time.
                if (polls := polls + 1) % 10 == 0:
                    peak = max(peak, sum(map(_memory, family)))
                for file in Path(folder).glob("*/*/results.jsonl"):
                    new = file.read_text().split("\n")[len(rows) : -1]
                    rows += [json.loads(line) | {"all_cpu_seconds": cpu} for line in new]
    if process.returncode:
        sys.exit("rllib train failed")
    return pd.DataFrame(rows), peak / 1e6


def run_peer(python: Path, script: str, *arguments: object) -> list[float]:
    """The numbers on its last line."""
    command = [python, Path(__file__).parent / "peers" / script, *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return [float(word) for word in output.splitlines()[-1].split()]


def _memory(process: psutil.Process) -> int:
    """Proportional, so that a library which two processes share counts once."""
    if any(name in " ".join(process.cmdline()) for name in RAY_DAEMONS):
        return 0
    return process.memory_full_info().pss
