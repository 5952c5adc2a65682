"""Real clusters whose nodes differ, join late or die."""

import contextlib
import io
import os
from pathlib import Path

import pytest
import timm
from safetensors.torch import save_file

from benchmarks.stand_in import StandIn
from search.driver.session import search
from search.driver.view import ProgressView
from search.execution.launcher import environment, private_settings
from spaces.catalog.backbones import backbone_row
from tests import tiny
from trainables.models.backbones import weights

RATES = {"head": "unet", "learning_rate": [1, 2, 3, 4]}


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """A head that trains nothing. No node has pretrained weights, or can reach the hub."""
    monkeypatch.setattr("search.report.page.write_report", lambda run, seconds: None)
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[3]), os.getenv("PYTHONPATH")]))
    variables = {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    with private_settings(), environment(variables):
        from ray.cluster_utils import Cluster

        with contextlib.ExitStack() as stack:
            cluster = Cluster()
            stack.callback(cluster.shutdown)
            add_node(cluster, num_cpus=0)
            yield cluster


def add_node(cluster, **resources):
    return cluster.add_node(**resources, include_dashboard=False, object_store_memory=2**27)


class Watching(io.StringIO):
    def __init__(self, react):
        super().__init__()
        self._react = react

    def write(self, text):
        self._react(text)
        return super().write(text)


def run(cluster, trees, folder, stand_in, space, said=None):
    options = {"data": trees, "space": tiny.write_space(folder, **space), "out": folder / "run"}
    options |= {"address": cluster.address, "sampler": "grid"}
    result = search(options, ProgressView(said or io.StringIO(), quiet=False), stand_in)
    assert set(result.trials["status"].to_pylist()) == {"completed"}


def test_a_gpu_node_that_joins_late_is_used(cluster, trees, tmp_path):
    add_node(cluster, num_cpus=1)
    healthy = StandIn(tmp_path / "rungs.jsonl", epoch_seconds=1.5)

    def noting(task, rung):
        import ray

        (tmp_path / f"{rung.trial_id} on {len(ray.get_gpu_ids())}").touch()
        return healthy(task, rung)

    said = Watching(lambda text: "trial 0" in text and add_node(cluster, num_cpus=1, num_gpus=1))
    run(cluster, trees, tmp_path, noting, RATES, said)
    assert (tmp_path / "0 on 0").exists() and (tmp_path / "3 on 1").exists()


def test_a_node_that_keeps_failing_is_left_out(cluster, trees, tmp_path):
    faulty, _ = (add_node(cluster, num_cpus=1).node_id for _ in range(2))
    healthy, said = StandIn(tmp_path / "rungs.jsonl", epoch_seconds=1), io.StringIO()

    def failing_there(task, rung):
        import ray

        if ray.get_runtime_context().get_node_id() == faulty:
            raise PermissionError("Read-only file system")
        return healthy(task, rung)

    run(cluster, trees, tmp_path, failing_there, RATES, said)
    assert "Leaving out" in said.getvalue()


def test_a_worker_without_the_hub_gets_the_heads_weights(cluster, trees, tmp_path, monkeypatch):
    add_node(cluster, num_cpus=1)
    source = backbone_row("mobilenetv3_small").source
    save_file(timm.create_model(source).state_dict(), tmp_path / "model.safetensors")
    monkeypatch.setitem(weights._COPIES, source, tmp_path / "model.safetensors")
    run(cluster, trees, tmp_path, None, {"head": "unet", "pretrained": True, "epochs": 1})
