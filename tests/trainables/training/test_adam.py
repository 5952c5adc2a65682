import subprocess
import sys

import pytest
import torch
from torch import nn

from trainables.training.adam import Adam


@pytest.mark.parametrize("reference", [torch.optim.Adam, torch.optim.AdamW])
def test_it_takes_the_steps_of_torchs_optimizers_and_keeps_their_state(reference):
    torch.manual_seed(0)
    starts = [torch.randn(6, 4, 3, 3).to(memory_format=torch.channels_last), *torch.randn(2, 5)]
    ours, theirs = ([nn.Parameter(start.clone()) for start in starts] for _ in range(2))
    adam = Adam(ours, weight_decay=0.1, decoupled=reference is torch.optim.AdamW)
    stock = reference(theirs, 0.05, weight_decay=0.1, fused=True)
    for used in ([0], [0, 2], [], [2]):
        for index in used:
            ours[index].grad = torch.randn_like(ours[index])
            theirs[index].grad = ours[index].grad.clone()
        adam.step(0.05)
        stock.step()
        stock.zero_grad()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    torch.testing.assert_close(adam.state, stock.state_dict()["state"], rtol=0, atol=0)
    assert all(parameter.grad is None for parameter in ours)


def test_training_a_twig_does_not_import_torchs_compiler():
    code = """import sys
from search.execution.hardware import reference_step_seconds
reference_step_seconds()
sys.exit("torch._dynamo" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
