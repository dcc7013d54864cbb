"""A laptop, a head and a worker as separate hosts on one machine, with no route out.

All live inside one set of namespaces, so `ray stop` and `ray down` see nothing else.
"""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
from helpers import BIN, ROOT, wait_for

ADDRESSES = {"head": "10.77.0.2", "worker": "10.77.0.3"}
_ISOLATE = [
    "unshare",
    "--net",
    "--mount",
    "--pid",
    "--uts",
    "--fork",
    "--mount-proc",
    "--kill-child",
]
_HOME = "/mnt/home"
_PRIVATE_FILES = """
mount -t tmpfs none /mnt; mkdir /mnt/home /mnt/shared
mount --bind {lab}/{name} /mnt/home; mount --bind {lab}/shared /mnt/shared
mount -t tmpfs none /dev/shm; mount -t tmpfs none /run; mkdir /run/sshd
mount --bind {lab}/passwd /etc/passwd; mount --bind {lab}/hosts /etc/hosts
mount --bind /dev/null /etc/resolv.conf || true
hostname {name}; ip link set lo up
"""
_LAPTOP = """
ip link add lan type bridge; ip addr add 10.77.0.1/24 dev lan; ip link set lan up
touch /mnt/home/ready; while :; do sleep 1000; done
"""
_NODE = """
ip link add eth0 type veth peer name {link} netns /proc/self/fd/9
nsenter --net=/proc/self/fd/9 ip link set {link} master lan up
ip addr add {address}/24 dev eth0; ip link set eth0 up
/usr/sbin/sshd -f /dev/null -h {lab}/key -o AuthorizedKeysFile={lab}/key.pub \
    -o StrictModes=no -o UsePAM=no
touch /mnt/home/ready; while :; do sleep 1000; done
"""


def why_unavailable():
    tools = ("unshare", "nsenter", "ip", "rsync", "ssh", "/usr/sbin/sshd")
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        return f"needs {', '.join(missing)}"
    if "4294967295" not in Path("/proc/self/uid_map").read_text():
        return "sshd needs the real root user"
    probe = subprocess.run(
        [*_ISOLATE, "ip", "link", "add", "x", "type", "bridge"], capture_output=True
    )
    return f"cannot make namespaces: {probe.stderr.decode().strip()}" if probe.returncode else None


class Lab:
    def __init__(self, folder):
        self.folder, self.checkout, self.shared = folder, folder / "checkout", folder / "shared"
        self._hosts, self._boots = {}, 0
        for name in ("shared", "laptop/tmp", "head/tmp", "worker/tmp"):
            (folder / name).mkdir(parents=True)
        for name in ("cluster", "tune_configs"):
            shutil.copytree(ROOT / name, self.checkout / name)
        subprocess.run(
            ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
        )
        (folder / "passwd").write_text(
            f"root:*:0:0::{_HOME}:/bin/bash\nsshd:*:100:65534::/run/sshd:/bin/false\n"
        )
        hosts = {"localhost": "127.0.0.1", "laptop": "10.77.0.1", **ADDRESSES}
        (folder / "hosts").write_text("".join(f"{ip} {name}\n" for name, ip in hosts.items()))
        self._boot("laptop", [*_ISOLATE, "sh", "-ec"], _LAPTOP)

    @property
    def environment(self):
        return {
            "PATH": f"{BIN}:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": _HOME,
            "PYTHONPATH": str(ROOT),
            "RAY_TMPDIR": f"{_HOME}/tmp",
            "RAY_USAGE_STATS_ENABLED": "0",
            "WANDB_ERROR_REPORTING": "false",
            # Notice a dead node in seconds, not in half a minute.
            "RAY_health_check_period_ms": "1000",
            "RAY_health_check_timeout_ms": "3000",
        }

    def power_on(self, name):
        self._boots += 1
        enter = [*self._on_laptop(self.folder), "sh", "-c", 'exec "$@" 9</proc/self/ns/net', "sh"]
        self._boot(
            name,
            [*enter, *_ISOLATE, "sh", "-ec"],
            _NODE,
            address=ADDRESSES[name],
            link=f"link{self._boots}",
        )

    def power_off(self, name):
        """Killing a PID namespace's first process ends all of its processes at once."""
        process = self._hosts.pop(name)
        os.kill(self._first_process(process).pid, signal.SIGKILL)
        process.wait(60)

    def start(self, *command, cwd="."):
        return subprocess.Popen(
            [*self._on_laptop(self.checkout / cwd), *command],
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, cwd=".", expect=0):
        process = self.start(*command, cwd=cwd)
        output = process.communicate(timeout=400)[0]
        assert process.returncode == expect, output
        return output

    def process_names(self, name):
        return [
            one.name() for one in self._first_process(self._hosts[name]).children(recursive=True)
        ]

    def close(self):
        self.power_off("laptop")

    def _boot(self, name, shell, script, **facts):
        ready = self.folder / name / "ready"
        ready.unlink(missing_ok=True)
        text = (_PRIVATE_FILES + script).format(lab=self.folder, name=name, **facts)
        process = self._hosts[name] = subprocess.Popen([*shell, text], stdin=subprocess.DEVNULL)
        wait_for(lambda: ready.exists() or process.poll() is not None, 30)
        assert ready.exists(), f"{name} did not boot"

    def _on_laptop(self, cwd):
        laptop = self._first_process(self._hosts["laptop"]).pid
        return [
            "nsenter",
            f"--target={laptop}",
            "--net",
            "--mount",
            "--pid",
            "--uts",
            "env",
            f"--chdir={cwd}",
        ]

    @staticmethod
    def _first_process(process):
        started = psutil.Process(process.pid)
        unshare = next(p for p in [started, *started.children()] if p.name() == "unshare")
        return unshare.children()[0]
