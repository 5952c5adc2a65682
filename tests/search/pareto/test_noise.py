import numpy as np
import pytest

from search.pareto.fronts import unit_scaled
from search.pareto.noise import is_informative, noise_of


def test_noise_is_the_standard_error_without_what_all_models_share():
    rng = np.random.default_rng(0)
    scores = rng.random((40, 1)) + rng.random(25) + rng.normal(0, 0.1, (40, 25))
    assert noise_of(scores, is_share=True) == pytest.approx(0.1 / 5, rel=0.1)
    scores[:, ::2] = np.nan
    assert noise_of(scores, is_share=True) == pytest.approx(0.1 / 12**0.5, rel=0.15)


@pytest.mark.parametrize("shape", [(0, 5), (1, 5), (5, 1)])
def test_too_few_scores_show_no_noise(shape):
    assert noise_of(np.ones(shape), is_share=False) == 0


def test_an_objective_that_is_about_zero_for_all_is_not_stretched():
    points = np.array([[0.5, 0.0001, 0.50], [0.9, 0, 0.60]])
    noise = np.array([0.01, noise_of(np.zeros((2, 9)), is_share=True), 0.02])
    np.testing.assert_allclose(unit_scaled(points, noise=noise), [[0, 1, 0.5], [1, 1, 1]])


@pytest.mark.parametrize("models", [2, 3, 4, 6])
def test_pure_noise_passes_once_in_a_thousand_among_few_models(models):
    scores = np.random.default_rng(0).standard_normal((models, 10_000))
    assert 2 <= is_informative(scores, np.ones(10_000)).sum() <= 20
