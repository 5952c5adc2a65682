"""Test hosts: processes with their own network, PID, mount and host-name namespaces.

None has a route out, and all that runs on one ends with it. That makes them the only place where
`ray up`, `ray start` and `ray stop`, which kills by name, may run.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

CHECKOUT = Path(__file__).parents[2]
HOME = "/run/home"
NAMESPACES = ["--net", "--pid", "--mount", "--uts"]
ENVIRONMENT = {
    "HOME": HOME,
    "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
    "LANG": "C.UTF-8",
    "OMP_NUM_THREADS": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",
}
# Its arguments are the host's name, and the folders to keep in case they are under /tmp.
# It ends when its input closes, so also if the test is killed.
BOOT = f"""
set -e
hostname "$1"; shift
ip link set lo up
mount -t tmpfs none /run
mount -t tmpfs none /dev/shm
for kept; do mkdir -p "/run/kept$kept"; mount --rbind "$kept" "/run/kept$kept"; done
mount -t tmpfs none /tmp
for kept; do mkdir -p "$kept"; mount --rbind "/run/kept$kept" "$kept"; done
mkdir -m 700 {HOME}
sed '/^root:/c root:*:0:0::{HOME}:/bin/bash' /etc/passwd >/run/passwd
mount --bind /run/passwd /etc/passwd
echo '127.0.0.1 localhost' >/run/hosts
mount --bind /run/hosts /etc/hosts
# Ray asks the clouds' metadata addresses where it runs unless it finds this file.
echo 'provider: {{type: local}}' >{HOME}/ray_bootstrap_config.yaml
echo ready
read -r
"""


@dataclass(frozen=True)
class Host:
    pid: int

    def path(self, name: str) -> Path:
        """A file under the host's home folder, as the test reaches it."""
        return Path(f"/proc/{self.pid}/root{HOME}", name)

    def attempt(self, script: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run `script` in the checkout."""
        enter = ["nsenter", f"--target={self.pid}", *NAMESPACES]
        return subprocess.run(
            [*enter, "bash", "-ec", f'cd "$0"\n{script}', CHECKOUT],
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def run(self, script: str, **variables: str) -> str:
        done = self.attempt(script, **variables)
        assert done.returncode == 0, f"{script}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
        return done.stdout


def require(*programs: str) -> None:
    for program in programs:
        if not shutil.which(program, path=ENVIRONMENT["PATH"]):
            pytest.skip(f"needs {program}")


@contextmanager
def host(name: str) -> Iterator[Host]:
    require("unshare", "nsenter", "ip")
    unshare = ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid() or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("needs root, with the right to make namespaces")
    with subprocess.Popen(
        [*unshare, "bash", "-c", BOOT, "boot", name, CHECKOUT, sys.prefix, sys.base_prefix],
        env=ENVIRONMENT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline() == "ready\n"
        (first,) = psutil.Process(process.pid).children()
        yield Host(first.pid)
    # The kernel lets the first process of a PID namespace go only after all the others.
    assert not first.is_running()


def wait_until(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(3)
