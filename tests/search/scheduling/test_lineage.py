"""Open-ended searches through the real scheduler, store and tables, on made learning curves."""

import contextlib
import math
from dataclasses import dataclass, field

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from search.report.curves import learning_curves
from search.scheduling.scheduler import Clock
from search.scheduling.trials import State
from search.store.study import StudyStore
from spaces.errors import UserError
from tests.search.driver.in_process import Search
from trainables.digests import BLANK, write_with_digest
from trainables.training.rung import train_rung
from trainables.training.work import FinalScores, RungResult

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
OPEN = {
    "epochs": None,
    "resolution": None,
    "head": "twig",
    "increment": 100,
    "crop": 32,
    "depth": 3,
}
OPEN |= {"scale": "[0.5, 0.7, 1]", "decoder_width": "[0.25, 0.5]"}
STEP_SECONDS = 0.05


@dataclass
class Curves:
    """Quality grows with the size and with the steps that the weights have seen. CPR is noise."""

    seed: int = 0
    now: float = 0.0
    rungs: list = field(default_factory=list)

    def __call__(self, task, rung):
        candidate = rung.candidate
        steps = max(1, int(min(candidate.steps, rung.final_seconds / STEP_SECONDS)))
        seen = steps + (0.8 * load_file(rung.parent)["seen"][0] if rung.parent else 0)
        write_with_digest(rung.target, save({"seen": np.array([seen], float)}, BLANK))
        iou = (
            0.4 + 0.08 * math.log(candidate.scale * candidate.decoder_width) + 0.04 * math.log(seen)
        )
        rng, images = np.random.default_rng([self.seed, rung.trial_id]), {}
        for split, photos in (("val", task.folds[0].val), ("test", task.test)):
            images[split] = np.full((len(photos), len(task.metrics)), iou)
            images[split][:, task.metrics.index("cpr")] = rng.random(len(photos)) / 1000
        columns = {
            f"{split}_{name}": mean
            for split, own in images.items()
            for name, mean in zip(task.metrics, own.mean(axis=0).tolist(), strict=True)
        }
        beaten = any(all(columns[f"val_{n}"] <= bar for n, bar in r.items()) for r in rung.rivals)
        seconds = steps * STEP_SECONDS + 1
        self.now += seconds
        self.rungs.append(rung)
        curve = [{"epoch": 1} | {k: v for k, v in columns.items() if k.startswith("val_")}]
        final = None if beaten else FinalScores(columns, images)
        return RungResult(1, seconds, curve, final, validation_seconds=1, steps=steps)


def searched(folder, trees, curves, time, space=OPEN, **options):
    clock = Clock(0, time, lambda: curves.now)
    return Search(folder, trees, space, clock, time=time, objective="iou,cpr,gflops", **options).go(
        curves
    )


def test_the_time_is_used_up_and_a_longer_one_improves_the_leaders(trees, tmp_path):
    curves = Curves()
    first = searched(tmp_path, trees, curves, 240)
    assert 0.9 * 240 < curves.now <= 240
    rows = first.trials.to_pylist()
    assert {row["status"] for row in rows} <= {"completed", "stopped"}
    assert sum(row["parent"] is None for row in rows) < 3
    assert all(row["parent"] is None or row["parent"] < row["trial_id"] for row in rows)
    costs = [row["gflops"] for row in rows]
    assert max(costs[:6]) / min(costs[:6]) > (max(costs) / min(costs)) ** 0.5

    longer = searched(tmp_path, trees, curves, 900)
    assert longer.trials.to_pylist()[: len(rows)] == rows
    for limit in (min(costs), max(costs)):
        before, after = (run.pick(max_gflops=limit).row["val_iou"] for run in (first, longer))
        assert after > before + 0.01


def test_an_objective_that_is_only_noise_changes_no_decision(trees, tmp_path):
    decisions = []
    for seed in (1, 2):
        searched(tmp_path / str(seed), trees, curves := Curves(seed), 200)
        decisions.append(
            [(rung.candidate, rung.parent and rung.parent.name) for rung in curves.rungs]
        )
    assert decisions[0] == decisions[1] and len(decisions[0]) > 10


def test_no_rate_is_tuned_before_the_other_architectures_are_seen(trees, tmp_path):
    space = OPEN | {"learning_rate": "{low: 0.001, high: 0.1, log: true}"}
    rows = searched(tmp_path, trees, Curves(), 150, space).trials.to_pylist()[:3]
    assert {row["scale"] for row in rows} == {0.5, 0.7, 1}
    assert {row["decoder_width"] for row in rows} == {0.25, 0.5}


@pytest.mark.parametrize("options", [{"sampler": "tpe"}, {"keep_models": "front"}])
def test_children_start_only_from_weights_that_exist(trees, tmp_path, options):
    curves, clock = Curves(), Clock(0, None, lambda: 0)
    search = Search(tmp_path, trees, OPEN, clock, trials=12, **options)
    for _ in range(13):  # Each call publishes the tables, which deletes weights.
        run = search.go(curves, rungs=1)
    assert len(run.trials) == 12 and run.trials["parent"].null_count < 4


@pytest.mark.parametrize("writes", range(1, 9))
def test_a_kill_around_a_childs_start_loses_neither_it_nor_its_parent(
    trees, tmp_path, monkeypatch, writes
):
    def opened():
        return Search(
            tmp_path,
            trees,
            OPEN | {"increment": 3, "decoder_width": 0.25},
            trials=3,
            keep_models="front",
        )

    search, countdown, real = opened(), iter(range(writes, -99, -1)), StudyStore._row_id
    search.go(train_rung, rungs=1)
    child = search.next_rung()

    def crashing(store, trial):
        if next(countdown) == 1:
            raise KeyboardInterrupt
        return real(store, trial)

    search = opened()
    assert search.store.trials[1].state is State.QUEUED and child.parent.exists()
    with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
        patch.setattr(StudyStore, "_row_id", crashing)
        search.go(train_rung)
    rows = opened().go(train_rung).trials.to_pylist()
    assert [row["parent"] for row in rows[:2]] == [None, 0]
    assert all(row["val_iou"] is not None and not row["error"] for row in rows)


def test_a_models_learning_curve_runs_through_its_ancestors(trees, tmp_path):
    run = searched(tmp_path, trees, Curves(), 100)
    curves, rows = learning_curves(run), run.trials.to_pylist()
    row, line = rows[run.pick().trial_id], []
    while row:
        line.insert(0, row)
        row = row["parent"] is not None and rows[row["parent"]]
    assert len(line) > 1
    reached = [x for row in line for x in curves[row["trial_id"]]["x"]]
    assert reached == np.cumsum([row["steps"] for row in line]).tolist()


def test_folds_refuse_inheritance(trees, tmp_path):
    with pytest.raises(UserError, match="in place of `increment`"):
        Search(tmp_path, trees, OPEN, trials=3, folds=2)
