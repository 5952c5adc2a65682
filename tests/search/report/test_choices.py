import numpy as np
import pyarrow as pa
import pytest

from search.report.choices import weigh_choices
from search.results.objectives import GFLOPS, Objective


def weighed(count, seed=0):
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
        "gflops": gflops,
        "val_iou": 0.5 + 0.1 * fpn + 0.03 * np.log(gflops) + rng.normal(0, 0.02, count),
    }
    choices = weigh_choices(pa.table(trials), {0}, Objective("iou", True), GFLOPS)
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


def test_few_trials_give_counts_but_no_effects():
    head = weighed(8)["head"]
    assert head.importance is None
    assert [level.effect for level in head.levels] == [None, None]
    assert sum(level.completed for level in head.levels) == 8
    assert sum(level.on_front for level in head.levels) == 1
