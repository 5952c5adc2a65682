import numpy as np
import pyarrow as pa
import pytest

from search.report import choices as verdicts
from search.report.choices import trends, untried, weigh_choices
from search.results.objectives import GFLOPS, Objective
from tests.search.results.runs import run_of


def made(count, seed=0):
    """Only the head and the cost count. The sampler has tied the loss to the head."""
    rng = np.random.default_rng(seed)
    fpn = rng.random(count) < 0.5
    resolution = rng.choice([64, 128, 256], count)
    gflops = (resolution / 64) ** 2 * np.exp(rng.normal(0, 0.7, count))
    trials = {
        "trial_id": np.arange(count),
        "status": ["completed"] * count,
        "head": np.where(fpn, "fpn", "unet"),
        "loss": np.where(fpn ^ (rng.random(count) < 0.15), "dice", "bce"),
        "resolution": resolution,
        "topology_weight": [None if skip else rng.random() for skip in fpn],
        "increment": pa.nulls(count),
        "gflops": gflops,
        "val_iou": 0.5 + 0.1 * fpn + 0.03 * np.log(gflops) + rng.normal(0, 0.02, count),
    }
    return pa.table(trials), trials["val_iou"]


def weighed(count, seed=0):
    (trials, scores), keys = made(count, seed), ["loss", "head", "resolution", "topology_weight"]
    choices = weigh_choices(trials, keys, scores, {0}, Objective("iou", True), GFLOPS)
    return {choice.key: choice for choice in choices}


@pytest.mark.parametrize("seed", range(5))
def test_only_the_choice_that_acts_at_equal_cost_gets_credit(seed):
    choices = weighed(200, seed)
    assert next(iter(choices)) == "head"
    assert [key for key, choice in choices.items() if choice.importance > 0.01] == ["head"]
    fpn, unet = choices["head"].levels
    assert (fpn.effect, unet.effect) == pytest.approx((0.05, -0.05), abs=0.015)


def test_range_is_cut_into_thirds_where_it_applies():
    choices = weighed(60)
    thirds = [level.tried for level in choices["topology_weight"].levels]
    assert (len(thirds), sum(thirds)) == (3, choices["head"].levels[1].tried)


def test_what_acts_through_its_cost_is_said_to_matter():
    choices = weighed(200)
    assert choices["resolution"].verdict == verdicts.THROUGH_COST
    assert choices["loss"].verdict == verdicts.NO_EFFECT
    (trend,) = trends(*made(200), GFLOPS)
    assert abs(trend.gain - 0.03 * np.log(2)) < trend.margin < trend.gain / 3


def test_few_trials_give_counts_but_no_effects():
    head = weighed(8)["head"]
    assert head.verdict == verdicts.TOO_FEW
    assert [level.effect for level in head.levels] == [None, None]
    assert sum(level.tried for level in head.levels) == 8
    assert sum(level.on_front for level in head.levels) == 1


def test_what_the_space_names_and_no_trial_had_is_untried(tmp_path):
    lacking = untried(run_of(tmp_path, {"resolution": 128}, {"head": "fpn", "resolution": 256}))
    assert (lacking["head"], lacking["resolution"]) == (["LinkNet", "U-Net++"], ["512"])


def test_two_trials_of_a_value_are_too_few_to_judge_it():
    trials, scores = made(40)
    trials = trials.append_column("optimizer", pa.array(["muon"] * 2 + ["adamw"] * 38))
    scores[:2] += 0.5
    (choice,) = weigh_choices(trials, ["optimizer"], scores, set(), Objective("iou", True), GFLOPS)
    assert choice.verdict == verdicts.TOO_FEW
