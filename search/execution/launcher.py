"""Starting a private Ray, or joining a cluster.

A plain `ray.init()` listens on the machine's outward address and asks the cloud providers'
metadata addresses where it runs, even with usage statistics off. This one does neither.

All uses of Ray's private names are here.
"""

import logging
import os
import re
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from search.execution.interrupts import uninterrupted
from search.execution.janitor import janitor
from spaces.errors import UserError
from trainables.files import cache_folder
from trainables.parallel import usable_cores

LONGEST_TEMP = 16  # Ray's socket paths go under it, and the system caps those at 107 bytes.


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_settings() -> Iterator[Path]:
    """What makes any Ray that is started inside private. Yields a folder for its files."""
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= LONGEST_TEMP else "/tmp"
    with ExitStack() as stack:
        folder = tempfile.TemporaryDirectory(prefix="sf", dir=parent, ignore_cleanup_errors=True)
        home = Path(stack.enter_context(folder))
        # A dashboard process skips the metadata requests only if this is in the home folder.
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        variables = {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(caches),
            "SEGFRONT_CACHE": str(cache_folder()),
            "PYTHONUSERBASE": site.getuserbase(),
            # glibc would give each large activation back to the system, and fault it in again.
            "MALLOC_MMAP_THRESHOLD_": str(2**30),
            "MALLOC_TRIM_THRESHOLD_": str(2**32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system: bind to loopback.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": "token",  # Other users of this machine can reach loopback.
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        stack.enter_context(environment(variables))
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        # Ray has read both already if it was imported before.
        stack.callback(
            setattr, ray_constants, "ENABLE_RAY_CLUSTER", ray_constants.ENABLE_RAY_CLUSTER
        )
        ray_constants.ENABLE_RAY_CLUSTER = False
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        AuthenticationTokenLoader.instance().reset_cache()
        stack.enter_context(_without_cluster_services())
        yield home


@contextmanager
def connected(address: str | None, gpus: Sequence[str] = ()) -> Iterator[None]:
    """Be connected to the cluster at `address`, or else to a private Ray with these `gpus`.

    A connection that the caller has made is used as it is, and left open.
    """
    import ray

    with ExitStack() as stack:
        for handler in logging.getLogger("ray").handlers:  # They hold the stderr of Ray's import.
            if type(handler).__name__ == "PlainRayHandler":
                stack.enter_context(patch.object(handler, "stream", sys.stderr))
        if ray.is_initialized():
            pass
        elif address is None:
            home = stack.enter_context(private_settings())
            stack.enter_context(janitor(home))
            if gpus:
                stack.enter_context(environment({"CUDA_VISIBLE_DEVICES": ",".join(gpus)}))
            stack.callback(uninterrupted()(ray.shutdown))
            _init(
                address="local",
                num_cpus=usable_cpus(),
                num_gpus=len(gpus),
                include_dashboard=False,
                object_store_memory=2**28,  # On one machine, files do not pass through it.
                _temp_dir=str(home),
            )
        else:
            stack.callback(uninterrupted()(ray.shutdown))
            _join(address)
        yield


@contextmanager
def _without_cluster_services() -> Iterator[None]:
    """Ray would start and wait for a dashboard process that only reports usage, and start an
    autoscaler that only prints. They take half of its start."""
    from ray._private.node import Node

    def no_dashboard(node: Node, **options: object) -> None:
        node._webui_url = ""

    with patch.multiple(Node, start_api_server=no_dashboard, start_monitor=lambda node: None):
        yield


def _init(**options: Any) -> None:
    """An exception in the middle of `ray.init` can crash the process when it exits."""
    import ray

    # Ray would also take over SIGTERM, and exit at once.
    with uninterrupted(), patch("ray._private.utils.set_sigterm_handler"):
        ray.init(**options)


def _join(address: str) -> None:
    import ray

    if address != "auto" and not re.fullmatch(r"[\w.\-\[\]:]+:\d+", address):
        raise UserError(
            f"--address is auto or HOST:PORT, not '{address}'. Run it on the head node."
        )
    with environment({"RAY_USAGE_STATS_ENABLED": "0"}):
        try:
            if address != "auto":  # Ray would go on trying for many minutes.
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            _init(address=address, logging_level="ERROR")
        except (OSError, OverflowError, ray.exceptions.AuthenticationError) as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise UserError(
                f"No Ray cluster could be joined at --address {address}: {cause}. "
                "Leave --address out to search on this machine."
            ) from error


@contextmanager
def any_error_is_the_actors() -> Iterator[None]:
    """Make Tune end just the trial whose actor Ray's memory monitor killed, not the whole run."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import RayActorError, RayTaskError

    handle = RayActorManager._actor_task_failed

    def failed(manager: Any, tracked_actor_task: Any, exception: Exception) -> None:
        if not isinstance(exception, RayActorError | RayTaskError):
            exception = RayActorError(error_msg=str(exception))
        handle(manager, tracked_actor_task, exception)

    with patch.object(RayActorManager, "_actor_task_failed", failed):
        yield


def listed_gpus() -> int:
    """Those that Ray would hand out, of any make, whether or not torch can use them."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    manager = get_accelerator_manager_for_resource("GPU")
    return manager.get_current_node_num_accelerators() if manager else 0


def usable_cpus() -> int:
    """Ray's own count heeds a container's limit but not the process's affinity."""
    from ray._private.utils import get_num_cpus

    return max(1, min(int(get_num_cpus()), usable_cores()))
