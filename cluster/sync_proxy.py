"""An SSH ProxyCommand that makes ~/rairl-ray on the head equal to this checkout, then connects.

`ray submit` copies only its script, so a sweep file edited after `ray up` would run stale. If the
copy fails, so does the command that was about to start. A running command is never disturbed.

It needs only Python's standard library, ssh and rsync.
"""

import os
import select
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SYNCED = ("pyproject.toml", "README.md", "LICENSE", "rairl_ray", "tune_configs", "demos")
# The same as Ray's own: the nodes' host keys change whenever they are created.
SSH_OPTIONS = (
    "BatchMode=yes",
    "StrictHostKeyChecking=no",
    "UserKnownHostsFile=/dev/null",
    "IdentitiesOnly=yes",
    "LogLevel=ERROR",
)


def calling_command() -> list[str]:
    """The words of the ssh that started this relay."""
    listed = Path(f"/proc/{os.getppid()}/cmdline")
    if listed.exists():
        return listed.read_text().split("\0")
    ps = ["ps", "-ww", "-o", "args=", "-p", str(os.getppid())]
    return subprocess.check_output(ps, text=True).split()


def sync(ssh: list[str], target: str) -> None:
    sources = [str(CHECKOUT / name) for name in SYNCED if (CHECKOUT / name).exists()]
    # By content: an edit can keep a file's size, within the second of the last copy.
    flags = ["-rLz", "--checksum", "--delete", "--exclude=__pycache__", f"--rsh={shlex.join(ssh)}"]
    command = ["rsync", *flags, *sources, f"{target}:rairl-ray/"]
    copy = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if copy.returncode:
        # ssh drops the error output of a proxy whose connection is shared, so use that of ssh.
        with suppress(OSError), open(f"/proc/{os.getppid()}/fd/2", "a") as errors:
            errors.write(f"{copy.stderr}Could not copy the checkout, so nothing was run.\n")
        sys.exit(1)


def end_sharing(ssh: list[str]) -> None:
    """Ray would send its later commands through this connection, and so past the copy."""

    def control(request: str) -> bool:
        command = [*ssh, "-O", request]
        return not subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode

    while not control("check"):
        time.sleep(0.1)
    # The command that opened the connection has to join it first.
    time.sleep(0.5)
    control("stop")


def relay(host: str, port: int) -> None:
    with socket.create_connection((host, port)) as head:
        head.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            ready, _, _ = select.select([head.fileno(), 0], [], [])
            data = os.read(ready[0], 1 << 16)
            if not data:
                return
            if ready[0] == 0:
                head.sendall(data)
            else:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()


def main(user: str, host: str, port: str) -> None:
    words, target = calling_command(), f"{user}@{host}"
    # The key that Ray gave it. Cloud providers generate theirs.
    key = ["-i", words[words.index("-i") + 1]] if "-i" in words else []
    ssh = ["ssh", "-p", port, *key, *(f"-o{option}" for option in SSH_OPTIONS)]
    sync(ssh, target)
    if shared := next((word for word in words if word.startswith("ControlPath=")), None):
        threading.Thread(
            target=end_sharing, args=[[*ssh, "-o", shared, target]], daemon=True
        ).start()
    relay(host, int(port))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot reach {sys.argv[2]}: {error}")
