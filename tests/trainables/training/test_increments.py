"""Open-ended trials: averaged weights, a parent's head start, and an end at any step."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tests import tiny
from trainables.inference.predictor import Predictor
from trainables.metrics.scoring import mean_scores, score
from trainables.training.averaging import EVERY, POWER, WeightAverage
from trainables.training.rung import train_rung
from trainables.training.work import Rung


@pytest.fixture(scope="module")
def task(trees):
    return tiny.task(trees)


def rung(target, steps, **more):
    return Rung(1, tiny.twig(steps=steps, increment=steps), 1, None, target, **more)


@pytest.fixture(scope="module")
def parent(task, tmp_path_factory):
    path = tmp_path_factory.mktemp("parent") / "model"
    return path, train_rung(task, rung(path, 150))


def test_the_average_weighs_each_step_by_its_power():
    layer, steps = torch.nn.Linear(1, 1, bias=False), 100 * EVERY + 1
    average = WeightAverage(layer, {})
    for step in range(1, steps + 1):
        layer.weight.data.fill_(step)
        average.update(step)
    average.adopt(steps)
    counts = np.arange(1.0, steps + 1)
    assert layer.weight.item() == pytest.approx(
        np.average(counts, weights=counts**POWER), abs=EVERY
    )


def test_a_child_is_far_ahead_of_a_start_from_scratch(task, parent, tmp_path):
    before = parent[0].read_bytes()
    child, scratch = (
        train_rung(task, rung(tmp_path / "model", 5, parent=source)).final.columns["val_iou"]
        for source in (parent[0], None)
    )
    assert child > 0.9 * parent[1].final.columns["val_iou"] > scratch
    assert parent[0].read_bytes() == before


def test_saving_at_every_step_changes_nothing(task, parent, tmp_path):
    whole = rung(tmp_path / "whole", 6, parent=parent[0])
    train_rung(task, whole)
    source = None
    for step in range(6):
        result = train_rung(
            task, replace(whole, source=source, target=tmp_path / f"{step}", seconds=0)
        )
        source = tmp_path / f"{step}"
    assert result.steps == 6
    torch.testing.assert_close(load_file(source), load_file(whole.target), rtol=0, atol=0)


def test_a_trial_whose_time_is_up_completes_with_the_steps_that_it_has(task, parent, tmp_path):
    result = train_rung(task, rung(tmp_path / "m", 10_000, parent=parent[0], final_seconds=0))
    assert result.steps == 1
    assert result.final.columns["val_iou"] > 0.9 * parent[1].final.columns["val_iou"]


@pytest.mark.parametrize(
    ("rival", "scored"), [({"iou": 0.99}, False), ({"iou": 0.99, "component_error": 1e6}, True)]
)
def test_only_a_model_that_beats_its_rivals_somewhere_is_scored_in_full(
    task, tmp_path, rival, scored
):
    result = train_rung(task, rung(tmp_path / "model", 3, rivals=(rival,)))
    assert (result.final is not None, result.steps) == (scored, 3)
    assert Predictor.load(tmp_path / "model").card.trial_id == 1


def test_the_stored_threshold_gives_the_stored_scores_and_beats_one_half(task, trees, tmp_path):
    columns = train_rung(task, rung(tmp_path / "model", 4)).final.columns
    model, photos = Predictor.load(tmp_path / "model"), sorted(trees.glob("images/*"))

    def iou(model):
        masks = {i: model.mask(photos[i]) for i in task.folds[0].val.tolist()}
        return mean_scores(score(task.truth(i), mask) for i, mask in masks.items())["iou"]

    assert model.threshold == columns["threshold"] != 0.5
    assert iou(model) == pytest.approx(columns["val_iou"], abs=1e-3)
    assert iou(model) > iou(model.tuned(threshold=0.5))
    fixed = train_rung(replace(task, threshold=0.5), rung(tmp_path / "model", 20))
    assert fixed.final.columns["threshold"] == Predictor.load(tmp_path / "model").threshold == 0.5
