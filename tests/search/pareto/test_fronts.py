import numpy as np
import pytest

from search.pareto.fronts import is_nondominated, unit_hypervolume, unit_scaled


@pytest.mark.parametrize("objectives", [1, 2, 4])
def test_the_front_is_that_of_the_definition_even_with_undefined_scores(objectives):
    points = np.random.default_rng(objectives).choice([-np.inf, 0, 1, 2, 3], (40, objectives))
    beaten = [((points >= p).all(axis=1) & (points > p).any(axis=1)).any() for p in points]
    assert is_nondominated(points, keep_ties=True).tolist() == [not one for one in beaten]


def test_scaling_puts_undefined_and_constant_scores_at_zero():
    scaled = unit_scaled(np.array([[2, 7, -np.inf], [4, 7, -np.inf], [-np.inf, 7, -np.inf]]))
    assert scaled.tolist() == [[0, 0, 0], [1, 0, 0], [0, 0, 0]]
    assert unit_hypervolume(scaled) == pytest.approx(1.1 * 0.1 * 0.1)
