"""Run a sweep on a cluster, then end all of its machines, whether the sweep finishes or fails.

    ray submit --tmux cluster/aws.yaml cluster/sweep_then_down.py -- [FILE]

`ray submit --stop` leaves the workers running: it calls `ray teardown`, which Ray no longer has.
"""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

from ray.autoscaler._private.providers import _get_node_provider
from ray.autoscaler.tags import NODE_KIND_HEAD, NODE_KIND_WORKER, TAG_RAY_NODE_KIND

# `ray up` leaves this on the head.
CONFIG = Path("~/ray_bootstrap_config.yaml").expanduser()
# The output goes to the shared storage too, since the head's screen ends with the head.
SWEEP = 'rairl sweep "$@" 2>&1 | tee --append --ignore-interrupts ~/ray_results/sweeps.log'


def end_machines() -> None:
    """As the autoscaler does. `ray down` first asks IAM, which is denied to Ray's head on AWS."""
    config = json.loads(CONFIG.read_text())
    # Otherwise the autoscaler would replace the workers.
    subprocess.run(["ray", "stop"], capture_output=True)
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    for kind in (NODE_KIND_WORKER, NODE_KIND_HEAD):
        while nodes := provider.non_terminated_nodes({TAG_RAY_NODE_KIND: kind}):
            provider.terminate_nodes(nodes)
            time.sleep(1)


if __name__ == "__main__":
    if not CONFIG.exists():
        sys.exit("This runs on a cluster's head: start it with 'ray submit'.")
    # Ctrl-C or a lost connection ends the sweep, and must not end this before the machines.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    sweep = subprocess.run(["bash", "-o", "pipefail", "-c", SWEEP, "sweep", *sys.argv[1:]])
    end_machines()
    sys.exit(sweep.returncode)
