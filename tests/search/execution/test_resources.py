import logging

import pytest
import torch

from search.execution import hardware
from search.execution.nodes import Nodes
from search.execution.resources import ResourcePolicy
from search.results.folder import load_run
from spaces.settings import Settings
from tests import tiny
from tests.search.driver.processes import Driver
from trainables.models.cost.flops import Cost

LAPTOP = [Nodes(cpus=8, gpus=0, memory_mb=16_000)]


@pytest.mark.parametrize(
    ("batch", "cpus", "fewest"), [(8, 1, [1]), (256, 4, [1]), (4096, 8, [8]), (10**6, 8, [])]
)
def test_a_large_batch_holds_its_share_of_a_nodes_memory_and_never_overfills_it(
    batch, cpus, fewest
):
    policy, cost = ResourcePolicy(Settings(), LAPTOP), Cost(1, 1000, activation_mb=20)
    candidate = tiny.candidate(batch_size=batch)
    resources = policy.resources(candidate, cost)
    assert (resources.cpus, policy.micro_batches(candidate, cost, resources)[:1]) == (cpus, fewest)


def test_workers_that_rays_memory_monitor_ends_get_retries_and_a_message(trees, tmp_path):
    space = tiny.write_space(tmp_path, head="unet", batch_size=2, epochs=5000)
    always_full = {"RAY_memory_usage_threshold": "0.001"}
    options = ["--data", trees, "--space", space, "--trials", 1, "--out", tmp_path / "run"]
    driver = Driver(tmp_path, *options, "--gpus-per-trial", 0, environment=always_full)
    try:
        assert driver.process.wait(300) == 1
    finally:
        driver.kill_all()
    assert "Out of memory, even with 1" in driver.output and "Traceback" not in driver.output
    assert load_run(tmp_path / "run").trials["micro_batches"].to_pylist() == [2]


@pytest.mark.skipif(torch.cuda.is_available(), reason="The GPU would work")
@pytest.mark.parametrize(
    ("torch_lists", "said"), [(0, "cannot use this machine's GPU"), (1, "Leaving out GPU 0")]
)
def test_a_gpu_that_is_only_listed_is_not_counted(monkeypatch, caplog, torch_lists, said):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "listed_gpus", lambda: 1)
    monkeypatch.setattr(hardware, "local_gpus", hardware.local_gpus.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(torch_lists))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: torch_lists)
    with caplog.at_level(logging.INFO):
        assert hardware.gpus_to_use(Settings()) == ()
    assert said in caplog.text
