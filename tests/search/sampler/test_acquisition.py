import numpy as np
import pytest

from search.sampler.acquisition import TIME_SLOPE, time_slope


@pytest.mark.parametrize("power", [0.2, 0.5, 1.0])
def test_how_time_grows_with_work_is_learned(power):
    log_work = np.random.default_rng(0).uniform(0, 8, 30)
    assert time_slope(log_work, 3 + power * log_work) == pytest.approx(power, abs=0.01)


def test_trials_of_equal_work_leave_the_guess():
    assert time_slope(np.full(5, 2.0), np.arange(5.0)) == pytest.approx(TIME_SLOPE)


def test_more_work_is_never_expected_to_be_quicker():
    assert time_slope(np.arange(10.0), -np.arange(10.0)) == 0
