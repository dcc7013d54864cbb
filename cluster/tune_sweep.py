"""Run a sweep file, or without one tune_configs/sweep.yaml, here or on a cluster.

    python cluster/tune_sweep.py [FILE] [--dry-run]
    ray submit cluster/cluster.yaml cluster/tune_sweep.py -- [FILE]

Running the same sweep again finishes what is left. `--help` lists the flags.
"""

import sys
from pathlib import Path

from rairl_ray.cli.main import rairl

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent.parent
    sys.exit(rairl(["sweep", "--checkout", str(checkout), *sys.argv[1:]]))
