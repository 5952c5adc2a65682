"""With a clock that counts pixels, since tests time nothing."""

import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from spaces.candidate import Architecture
from spaces.errors import UserError
from trainables.inference.export import latency

TWIG = Architecture("twig", scale=0.5, depth=3, decoder_width=0.25)


@pytest.fixture
def runs(monkeypatch):
    """The shapes that onnxruntime is given. A pixel takes 1 us, and more in all runs but one."""
    shapes, clock, really_open = [], SimpleNamespace(now=0.0), latency.open_session

    def open_session(*arguments, **settings):
        session = really_open(*arguments, **settings)
        assert session.get_session_options().intra_op_num_threads == 1

        def run(names, feed):
            shapes.append(session.run(names, feed)[0].shape[2:])
            clock.now += math.prod(shapes[-1]) / 1e6 * (1 if len(shapes) == 2 else 9)

        return SimpleNamespace(run=run, get_outputs=session.get_outputs)

    monkeypatch.setattr(latency, "open_session", open_session)
    stopped = SimpleNamespace(thread_time=lambda: clock.now, perf_counter=lambda: 0)
    monkeypatch.setattr(latency, "time", stopped)
    latency.latency_ms.cache_clear()
    yield shapes
    latency.latency_ms.cache_clear()


def test_the_padded_photo_is_timed_once_and_no_random_number_is_drawn(runs):
    before = torch.get_rng_state()
    assert latency.latency_ms(TWIG, (100, 250)) == pytest.approx(56 * 128 / 1000)
    assert set(runs) == {(56, 128)}
    runs.clear()
    assert latency.latency_ms(TWIG, (100, 250)) and not runs
    assert torch.equal(before, torch.get_rng_state())


def test_a_large_photo_is_timed_in_part_and_scaled_to_the_whole(runs, monkeypatch):
    monkeypatch.setattr(latency, "MOST_PIXELS", 20_000)
    assert latency.latency_ms(TWIG, (3200, 4000)) == pytest.approx(1600 * 2000 / 1000)
    assert math.prod(runs[0]) == pytest.approx(20_000, rel=0.1)


class Unheard(nn.Module):
    def forward(self, images):
        return images[:, :1].lgamma()


def test_a_network_that_onnx_cannot_hold_is_named_and_nothing_is_printed(runs, monkeypatch, capfd):
    monkeypatch.setattr(latency, "build_model", lambda architecture, pretrained: Unheard())
    with pytest.raises(UserError, match=r"twig with backbone none cannot be exported.*lgamma"):
        latency.latency_ms(TWIG, (64, 64))
    assert capfd.readouterr().out == ""
