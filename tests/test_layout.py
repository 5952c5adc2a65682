"""The rules of the layout that import-linter cannot state."""

import inspect
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = [
    path for top in ("search", "spaces", "trainables") for path in (ROOT / top).rglob("*.py")
]


def users_of_private_names(library):
    pattern = re.compile(rf"\b{library}(\.\w+)*(\.| import )_[A-Za-z]")
    return [path.name for path in SOURCES if pattern.search(path.read_text("utf-8"))]


def test_no_folder_but_the_commands_is_crowded():
    sizes = Counter(path.parent for path in SOURCES)
    assert [folder.name for folder, size in sizes.items() if size > 15] == ["cli"]


def test_rays_private_names_are_in_one_module_and_still_exist():
    from ray._private import node, ray_constants, utils, worker
    from ray._raylet import AuthenticationTokenLoader
    from ray.air.execution._internal.actor_manager import RayActorManager

    from search.execution.launcher import listed_gpus

    assert users_of_private_names("ray") == ["launcher.py"]
    assert isinstance(ray_constants.ENABLE_RAY_CLUSTER, bool)
    assert callable(AuthenticationTokenLoader.instance().reset_cache)
    assert utils.get_num_cpus() >= 1
    assert listed_gpus() >= 0
    handler = inspect.signature(RayActorManager._actor_task_failed)
    assert list(handler.parameters) == ["self", "tracked_actor_task", "exception"]
    assert "self._webui_url" in inspect.getsource(node.Node.start_api_server)
    assert callable(node.Node.start_monitor)
    init = inspect.getsource(worker.init)
    assert "ray._private.utils.set_sigterm_handler(" in init and '"_temp_dir"' in init


def test_torchs_private_names_are_in_one_module_and_still_work():
    import torch

    from trainables.models.meta_device import KnownShapes, traceable_convolution

    assert users_of_private_names("torch") == ["meta_device.py"]
    images, weight = torch.rand(1, 4, 9, 9), torch.rand(6, 2, 3, 3)
    with KnownShapes():
        ours = traceable_convolution(images, weight, None, 2, 1, 2, 2)
    torch.testing.assert_close(ours, torch.conv2d(images, weight, None, 2, 1, 2, 2))
