"""Three hosts on one machine, each with its own processes, name, address, /tmp and home.

The tests run on the driver host. Its only network is a bridge to the two workers, so no packet can go anywhere else.
"""

import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.servers import wait_until

ROOT = Path(__file__).parents[2]
DISKS = ROOT / "build/hosts"  # each host's /tmp, with its logs, stays here until the next run
DRIVER, WORKERS = "driver", ("worker-1", "worker-2")
ADDRESSES = {name: f"192.0.2.{at}" for at, name in enumerate((DRIVER, *WORKERS), 1)}
NEW_HOST = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]


def booting(name):
    """A new host's first shell commands. `$0` is the checkout."""
    (DISKS / name / "home").mkdir(parents=True, exist_ok=True)
    disk = shlex.quote(str(DISKS / name))
    return f'hostname {name}; ip link set lo up; mount --bind {disk} /tmp; mkdir -p "$0"; export HOME=/tmp/home'


def shell(script, *arguments, on=()):
    subprocess.run([*on, "sh", "-ec", script, *map(str, arguments)], check=True)


def start_network():
    assert socket.gethostname() == DRIVER and psutil.net_if_addrs().keys() == {"lo"}, "Run `make test-hosts`."
    Path("/tmp/hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{at} {name}\n" for name, at in ADDRESSES.items()))
    shell("mount --bind /tmp/hosts /etc/hosts; ip link add switch type bridge")
    # A bridge would otherwise change its hardware address as workers come and go.
    shell(f"ip link set switch address 02:00:00:00:00:01 up; ip address add {ADDRESSES[DRIVER]}/24 dev switch")


class Worker:
    """It can't see the checkout. Its disk outlives a loss of power."""

    def __init__(self, name):
        self.name, self.disk = name, DISKS / name

    def boot(self):
        script = f'{booting(self.name)}; mount -t tmpfs none "$0"; exec sleep infinity'
        self._host = psutil.Popen([*NEW_HOST, "sh", "-ec", script, ROOT])
        wait_until(lambda: [first.name() for first in self._host.children()] == ["sleep"])
        (self._first,) = self._host.children()
        self.enter = ["nsenter", "--net", "--mount", "--uts", "--pid", "--wd=" + str(self.disk), f"-t{self._first.pid}"]
        shell(f"ip link add {self.name} master switch up type veth peer name eth0 netns {self._first.pid}")
        shell(f"ip address add {ADDRESSES[self.name]}/24 dev eth0; ip link set eth0 up", on=self.enter)

    def start(self, log_name, words):
        with (self.disk / log_name).open("a") as log:
            return psutil.Popen([*self.enter, *map(str, words)], stdout=log, stderr=log)

    def runs(self, word):
        """Whether one of its processes has this in its command line."""
        return not subprocess.run([*self.enter, "pgrep", "--full", word], capture_output=True).returncode

    def kill(self):
        """As a loss of power would: the cable goes first, so that no connection is closed."""
        shell(f"ip link delete {self.name}")
        self._first.kill()
        self._host.wait()

    @contextmanager
    def cut_off(self):
        shell(f"ip link set {self.name} down")
        try:
            yield
        finally:
            shell(f"ip link set {self.name} up")

    @contextmanager
    def covered(self, folder):
        """With nothing in this folder."""
        shell('mount -t tmpfs none "$0"', folder, on=self.enter)
        try:
            yield
        finally:
            shell('umount --lazy "$0"', folder, on=self.enter)
