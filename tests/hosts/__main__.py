"""Run pytest on a driver host of its own. Whatever it starts there ends with it, however it ends."""

import os
import shutil
import subprocess
import sys

from tests.hosts.network import DISKS, DRIVER, NEW_HOST, ROOT, booting

PROGRAMS = {
    "unshare": "util-linux",
    "nsenter": "util-linux",
    "mount": "mount",
    "ip": "iproute2",
    "pgrep": "procps",
    "java": "Java 17",
}

if missing := sorted({package for program, package in PROGRAMS.items() if not shutil.which(program)}):
    sys.exit(f"The test hosts need Linux, with {' and '.join(missing)} installed.")
if (
    tried := subprocess.run([*NEW_HOST, "ip", "link", "add", "type", "veth"], capture_output=True, text=True)
).returncode:
    sys.exit(f"The test hosts need root, and a kernel with namespaces and veth. This said: {tried.stderr.strip()}")

shutil.rmtree(DISKS, ignore_errors=True)
os.chdir(ROOT)
# The checkout may lie in the /tmp that has just been covered.
script = f'{booting(DRIVER)}; mount --no-canonicalize --bind . "$0"; cd "$0"; "$@"'
os.execvp(
    "unshare", [*NEW_HOST, "sh", "-ec", script, ROOT, sys.executable, "-m", "pytest", "tests/hosts", *sys.argv[1:]]
)
