"""An SSH ProxyCommand that keeps ~/rairl-ray on the head equal to this checkout.

`ray submit` copies only its script, so a sweep file edited after `ray up` would run stale. Ray's
commands reach the head through this relay, which passes nothing on while a change is unsent. If
the copy fails, so does the command.

It needs only Python's standard library, ssh and rsync.
"""

import os
import select
import shlex
import socket
import subprocess
import sys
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


def fingerprint() -> list[tuple[str, int, int]]:
    paths = [str(CHECKOUT / name) for name in SYNCED]
    for top in list(paths):
        for folder, folders, files in os.walk(top, followlinks=True):
            folders[:] = [name for name in folders if name != "__pycache__"]
            paths += [os.path.join(folder, name) for name in files]
    stats = ((path, os.stat(path)) for path in paths if os.path.isfile(path))
    return [(path, stat.st_size, stat.st_ctime_ns) for path, stat in stats]


def identity_file() -> list[str]:
    """The key that Ray gave the ssh which started this relay. Cloud providers generate theirs."""
    listed = Path(f"/proc/{os.getppid()}/cmdline")
    if listed.exists():
        words = listed.read_text().split("\0")
    else:
        words = subprocess.check_output(
            ["ps", "-ww", "-o", "args=", "-p", str(os.getppid())], text=True
        ).split()
    return ["-i", words[words.index("-i") + 1]] if "-i" in words else []


def sync(user: str, host: str, port: str, key: list[str]) -> None:
    ssh = ["ssh", "-p", port, *key, *(f"-o{option}" for option in SSH_OPTIONS)]
    sources = [str(CHECKOUT / name) for name in SYNCED if (CHECKOUT / name).exists()]
    # By content: an edit can keep a file's size, within the second of the last copy.
    flags = ["-rLz", "--checksum", "--delete", "--exclude=__pycache__", f"--rsh={shlex.join(ssh)}"]
    command = ["rsync", *flags, *sources, f"{user}@{host}:rairl-ray/"]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"Could not copy the checkout to {host}, so nothing was run there.")


def relay(user: str, host: str, port: str) -> None:
    key, sent = identity_file(), None
    with socket.create_connection((host, int(port))) as head:
        head.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            ready, _, _ = select.select([head.fileno(), 0], [], [])
            data = os.read(ready[0], 1 << 16)
            if not data:
                return
            if ready[0] != 0:
                sys.stdout.buffer.write(data)
                sys.stdout.buffer.flush()
                continue
            # Ray reuses a connection for the next command, so one copy at its start is not enough.
            if (now := fingerprint()) != sent:
                sync(user, host, port, key)
                sent = now
            head.sendall(data)


if __name__ == "__main__":
    try:
        relay(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"Cannot reach {sys.argv[2]}: {error}")
