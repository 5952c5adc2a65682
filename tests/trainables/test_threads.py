import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import torch

from tests import tiny
from trainables import threads
from trainables.inference.tiles import photo_logits
from trainables.parallel import usable_cores
from trainables.training.rung import train_rung
from trainables.training.work import Rung


def test_a_busy_process_is_noticed():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        started, free_cores = time.monotonic(), threads.FreeCores()
        while psutil.Process(busy.pid).cpu_times().user < 2 * threads.WINDOW_SECONDS:
            time.sleep(0.1)
        free, seconds = free_cores(), time.monotonic() - started
        busy.kill()
    assert (usable_cores() - free) * seconds > threads.WINDOW_SECONDS


@pytest.mark.parametrize(("free", "used"), [(0.2, 1), (1.3, 1), (1.8, 2), (60, 2)])
def test_training_and_prediction_use_only_the_free_cores(trees, tmp_path, monkeypatch, free, used):
    seen, before = set(), torch.get_num_threads()

    def noting(architecture, pretrained):
        network = tiny.plain_network(architecture, pretrained)
        network.register_forward_pre_hook(lambda *_: seen.add(torch.get_num_threads()))
        return network

    tiny.build_instead(monkeypatch, noting)
    monkeypatch.setattr(threads, "free_cores", lambda: free)
    candidate = tiny.candidate(epochs=1)
    torch.set_num_threads(2)
    try:
        train_rung(tiny.task(trees), Rung(0, candidate, 1, None, tmp_path / "model"))
        photo_logits(noting(None, False), candidate, np.zeros((1, 64, 64, 3), np.uint8), "cpu")
        assert (seen, torch.get_num_threads()) == ({used}, 2)
    finally:
        torch.set_num_threads(before)
