"""The sampler's mathematics, each part against an independent calculation."""

import moocore
import numpy as np
import pytest
from scipy.optimize import approx_fprime

from search.pareto.forecast import Curve, forecast
from search.pareto.hypervolume import BoxDecomposition, known_excess
from search.sampler.encoding import Encoding
from search.sampler.gp import GaussianProcess, _negative_log_posterior
from search.sampler.prior import paper_prior
from search.sampler.warp import Warp
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.heads import HEADS


@pytest.mark.parametrize("axes", [2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(3))
def test_gain_of_a_known_point_is_the_change_in_hypervolume(axes, seed):
    rng = np.random.default_rng(seed)
    front, new = np.round(rng.uniform(-0.1, 1, (2, 25, axes)), 1)  # Rounded, for ties.

    def volume(points):
        return moocore.hypervolume(points, ref=np.zeros(axes), maximise=True)

    gains = BoxDecomposition(front, np.zeros(axes)).integrate(
        [known_excess(axis) for axis in new.T]
    )
    expected = [volume(np.vstack([front, point])) - volume(front) for point in new]
    assert gains == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("room", [0.02, 0.5, 30])
def test_expected_excess_under_the_warp_matches_sampling(room):
    warp, levels = Warp(best=0.8, room=room), np.array([0.1, 0.7, 0.8, 0.85])
    mean = warp.forward(np.array([0.5, 0.82]))
    sd = np.full(2, mean[1] - mean[0])
    draws = warp.inverse(np.random.default_rng(0).normal(mean, sd, (400_000, 2)))
    sampled = [np.maximum(draws - level, 0).mean(axis=0) for level in levels]
    assert warp.excess(mean, sd, levels) == pytest.approx(np.array(sampled), abs=2e-3)


def mixed_rows(rng, count):
    return [
        {"name": "abc"[rng.integers(3)], "x": rng.random(), "idle": rng.random()}
        for _ in range(count)
    ]


def test_evidence_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    rows = mixed_rows(rng, 15)
    encoding = Encoding(rows, rows)
    data = encoding, encoding(rows), rng.normal(size=(15, 6)), rng.normal(size=15), rng.random(15)
    at = rng.normal(size=3 + encoding.priors.size)
    numeric = approx_fprime(at, lambda shifts: _negative_log_posterior(shifts, *data)[0], 1e-6)
    assert _negative_log_posterior(at, *data)[1] == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_process_predicts_unseen_rows_in_any_unit(unit):
    rows = mixed_rows(np.random.default_rng(0), 80)
    y = unit * np.array([np.sin(4 * row["x"]) + (row["name"] == "b") for row in rows])
    encoding, zero = Encoding(rows, rows), np.zeros(40)
    model = GaussianProcess(encoding, encoding(rows[:40]), y[:40], zero, zero)
    predicted = model.warp.inverse(model.predict(encoding(rows[40:]), zero)[0])
    assert np.abs(predicted - y[40:]).mean() < 0.1 * y.std()


def test_an_untried_name_is_expected_to_score_like_its_family():
    scores = {"resnet18": 0.5, "resnet34": 0.52, "mit_b0": 0.7, "mit_b1": 0.72}
    seen, new = [{"name": name} for name in scores], [{"name": "resnet50"}, {"name": "MiT-B2"}]
    encoding, zero = Encoding(seen + new, seen), np.zeros(4)
    model = GaussianProcess(encoding, encoding(seen), np.array(list(scores.values())), zero, zero)
    resnet, mit = model.warp.inverse(model.predict(encoding(new), zero[:2])[0])
    assert mit > resnet + 0.05


def curve(signal, early, final=None):
    rung = {"epoch": 2, "swept_iou": signal, "values": [early]}
    return Curve.of({"epochs": 18, "rungs": [rung]}, np.ones(1), 0.0, final and [final])


def test_forecast_leans_on_the_smooth_signal_while_the_score_is_still_zero():
    finished = [curve(signal, 0.0, 2 * signal) for signal in np.linspace(0.1, 0.4, 12)]
    outlook = forecast([curve(0.15, 0.0), curve(0.35, 0.0), *finished], 1)
    mean, sd = outlook.mean, outlook.variance
    assert mean[:2, 0] == pytest.approx([0.3, 0.7], abs=0.06)
    assert (sd[:2] > 0).all() and not sd[2:].any()


def test_forecast_is_unknown_for_an_objective_that_nobody_has_shown():
    assert np.isnan(forecast([curve(0.2, None), curve(0.3, None)], 1).mean).all()


def test_paper_prior_uses_our_names_and_no_substituted_backbone():
    params = paper_prior([True]).params
    assert {row["head"] for row in params} <= set(HEADS)
    backbones = {row["backbone"] for row in params}
    assert backbones <= set(BACKBONES) - {"convnext_base", "vit_b16", "swin_base", "levit_128s"}
