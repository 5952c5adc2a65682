import pytest

from spaces.errors import UserError
from spaces.settings import read_settings


@pytest.mark.parametrize(
    ("text", "seconds"), [("45s", 45), ("90m", 5400), ("1h30m", 5400), ("1.5 Hours", 5400)]
)
def test_a_time_has_a_unit(text, seconds):
    assert read_settings({"time": text}).time == seconds


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time": "90"}, "--time 90: give a number with its unit"),
        ({"trials": "0"}, "--trials 0"),
        ({"max_gflops": "nan"}, "--max-gflops"),
        ({"objective": "iuo"}, "Did you mean 'iou'"),
        ({"objective": "gflops"}, "at least one quality metric"),
        ({"objective": "pareto,dice,recall"}, "at most 5"),
        ({"gpus_per_trial": "1.5"}, "whole number"),
        ({"gpus_per_trial": "2", "workers_per_trial": "3"}, "each worker gets one GPU"),
        ({"folds": "3", "halving": True}, "--halving"),
    ],
)
def test_a_bad_option_is_named_by_its_flag(options, cause):
    with pytest.raises(UserError, match=cause):
        read_settings(options)


def test_the_known_cost_is_the_last_objective():
    settings = read_settings({"objective": "GFLOPs, params, IoU, latency_ms"})
    assert settings.objectives(True) == ("iou", "latency_ms", "params", "gflops")


def test_data_without_thin_parts_drops_ts_iou_unless_it_was_named():
    assert read_settings({}).objectives(False) == ("iou", "cpr", "gflops")
    assert "ts_iou" in read_settings({"objective": "ts_iou,gflops"}).objectives(False)
