import pytest

from search import UserError
from tests.search.driver.in_process import SIX, Search
from trainables.training.rung import train_rung

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
TWIGS = {"head": "twig", "resolution": None, "epochs": None, "increment": 4, "crop": 32, "depth": 2}
TWIGS |= {"scale": "[0.5, 0.75, 1]", "decoder_width": "[0.25, 0.5, 1]"}


@pytest.fixture
def timed(monkeypatch):
    """Latencies by a rule, as no test depends on a clock. Lists the networks that were timed."""
    networks = []

    def latency_ms(architecture, photo):
        networks.append(architecture)
        return 100 * architecture.scale * architecture.decoder_width

    monkeypatch.setattr("trainables.inference.export.latency.latency_ms", latency_ms)
    return networks


def test_nothing_slower_trains_and_the_time_that_decided_is_stored(trees, tmp_path, timed):
    run = Search(tmp_path, trees, TWIGS, trials=6, max_latency_ms=26).go(train_rung)
    rows = run.trials.to_pylist()
    assert len(rows) == 6 and all(row["scale"] * row["decoder_width"] <= 0.26 for row in rows)
    for row in run.pareto.to_pylist():
        assert row["latency_ms"] == 100 * row["scale"] * row["decoder_width"]
    with pytest.raises(UserError, match="--max-latency-ms"):
        Search(tmp_path, trees, TWIGS, trials=7, max_latency_ms=50)


def test_a_limit_that_nothing_meets_is_named_without_timing_everything(trees, tmp_path, timed):
    with pytest.raises(UserError, match="no candidate within --max-latency-ms 5"):
        Search(tmp_path, trees, TWIGS, trials=3, max_latency_ms=5)
    assert len(set(timed)) < 9


def test_a_network_keeps_its_first_latency_which_can_be_an_objective(trees, tmp_path):
    space = SIX | {"epochs": 2, "decoder_width": 0.25, "learning_rate": "[0.01, 0.001]"}
    search = Search(tmp_path, trees, space, trials=6, objective="iou,latency_ms")

    def noisy(task, rung):
        result = search.stand_in(task, rung)
        result.final.columns["latency_ms"] = rung.candidate.resolution + rung.trial_id
        return result

    run = search.go(noisy)
    assert len({(row["resolution"], row["latency_ms"]) for row in run.trials.to_pylist()}) == 3
    assert run.pareto["learning_rate"].to_pylist() == [0.001] * 3
