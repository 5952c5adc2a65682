"""A process that outlives the driver by a moment, to end its private Ray and delete its files.

After a SIGKILL, Ray's agents would stay for a minute and its temporary folder for ever.
"""

import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

LOOK_SECONDS = 1


@contextmanager
def janitor(folder: Path) -> Iterator[None]:
    """Watch over the Ray that this process starts with its files in `folder`."""
    command = [sys.executable, "-P", __file__, str(folder)]
    # In a session of its own, out of reach of the signals that end the driver.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _watch(folder: str) -> None:
    itself = psutil.Process()
    driver, rays = itself.parent(), set[psutil.Process]()
    # Standard input closes when the driver is done or dead.
    while not select.select([sys.stdin], [], [], LOOK_SECONDS)[0] and driver:
        rays = {process for process in rays if process.is_running()}
        with suppress(psutil.Error):
            for child in driver.children():
                with suppress(psutil.Error):
                    if child != itself and any(folder in word for word in child.cmdline()):
                        rays |= {child, *child.children(recursive=True)}
    for process in list(rays):
        with suppress(psutil.Error):
            rays.update(process.children(recursive=True))
    for process in rays:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1])
