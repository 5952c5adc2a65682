import os
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pytest

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
if "PYTEST_XDIST_WORKER" in os.environ:  # torch's threads would spin while the other worker runs.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGFRONT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def steady_threads(monkeypatch):
    """Results are equal to the last bit only on equal numbers of threads."""
    if threads := sys.modules.get("trainables.threads"):
        monkeypatch.setattr(threads, "free_cores", lambda: 1024)


@pytest.fixture(autouse=True)
def forget_plugins():
    """What a test adds would otherwise reach whichever tests follow it in its process."""
    from spaces.catalog import backbones, losses, metrics
    from trainables import plugins
    from trainables.losses import terms
    from trainables.metrics import definitions

    tables = backbones.BACKBONES, metrics.METRICS, definitions.DEFINITIONS, terms._TERMS
    names = list(losses.LOSSES)
    with ExitStack() as stack:
        for table in (*tables, plugins.ADDED):
            stack.enter_context(patch.dict(table))
        yield
    losses.LOSSES[:] = names


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds cherry, marble and camvid."""
    folder = os.environ.get("SEGFRONT_TEST_DATA")
    if not folder:
        pytest.skip("SEGFRONT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """Twenty small demo pairs. Not to be changed."""
    from trainables.data.demo import write_demo

    folder = tmp_path_factory.mktemp("trees")
    write_demo(folder, 20, 96, 0)
    return folder
