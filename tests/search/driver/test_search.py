"""The scheduler, the store and the tables together, with the rungs run in this process."""

import shutil
from dataclasses import replace

import numpy as np
import optuna
import pytest
from PIL import Image

from search.driver import monitor
from search.results.columns import completed
from search.scheduling.scheduler import Clock
from search.scheduling.trials import State
from search.store.study import StudyStore
from spaces.errors import SegfrontError, UserError
from tests.search.driver.in_process import RATES, SIX, Search
from trainables.metrics.scoring import score
from trainables.training.rung import train_rung

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def configurations(run):
    keys = ["head", "resolution", "decoder_width", "learning_rate"]
    return [tuple(row.values()) for row in run.trials.select(keys).to_pylist()]


@pytest.mark.parametrize("sampler", ["pareto", "grid", "tpe", "nsga2", "gp", "random"])
def test_a_space_of_six_with_twenty_trials_trains_six(trees, tmp_path, sampler):
    run = Search(tmp_path, trees, SIX, trials=20, sampler=sampler).go()
    assert len(set(configurations(run))) == len(run.trials) == 6


def test_the_cheapest_least_accurate_model_reaches_the_front(trees, tmp_path):
    rows = Search(tmp_path, trees, SIX, trials=6).go().pareto.to_pylist()
    assert (rows[0]["resolution"], rows[0]["decoder_width"], rows[0]["epochs_trained"]) == (
        64,
        0.25,
        99,
    )
    assert rows[0]["val_iou"] == min(row["val_iou"] for row in rows)


def test_stopped_trials_leave_no_file_and_never_reach_the_front(trees, tmp_path):
    run = Search(tmp_path, trees, RATES, trials=20, keep_models="front").go()
    stopped = [row for row in run.trials.to_pylist() if row["status"] == "stopped"]
    assert stopped
    assert all(row["epochs_trained"] < 99 and row["test_iou"] is None for row in stopped)
    assert set(run.pareto["status"].to_pylist()) == {"completed"}
    assert run.saved_trials() == set(run.pareto["trial_id"].to_pylist())
    assert not list(run.path.glob("checkpoints/*"))


@pytest.mark.parametrize("options", [{}, {"sampler": "tpe"}, {"objective": "iou,params"}])
def test_no_trial_exceeds_max_gflops(trees, tmp_path, options):
    run = Search(tmp_path, trees, RATES, trials=6, max_gflops=0.05, **options).go()
    assert len(run.trials) == 6
    assert max(run.trials["gflops"].to_pylist()) <= 0.05


def test_a_limit_that_nothing_meets_is_the_users_mistake_and_can_be_corrected(trees, tmp_path):
    with pytest.raises(UserError, match="no candidate within --max-gflops"):
        Search(tmp_path, trees, SIX, trials=2, max_gflops=1e-6)
    assert len(Search(tmp_path, trees, SIX, trials=2, max_gflops=1).go().trials) == 2


def test_pairs_that_cannot_work_are_never_proposed(trees, tmp_path):
    space = {"head": "[unet, deeplabv3]", "backbone": "[densenet121, mobilenetv3_small]"}
    rows = Search(tmp_path, trees, space, trials=9).go().trials.to_pylist()
    assert len(rows) == 3
    assert ("deeplabv3", "densenet121") not in [(row["head"], row["backbone"]) for row in rows]


@pytest.mark.parametrize("objective", ["iou", "iou,component_error", "dice,params,gflops"])
def test_other_objectives_give_a_front(trees, tmp_path, objective):
    run = Search(tmp_path, trees, RATES, trials=5, objective=objective).go()
    assert run.info["objectives"] == objective.split(",")
    assert len(run.pareto) >= 1


def test_resumed_and_extended_run_trains_nothing_twice(trees, tmp_path):
    for trials, rungs in ((6, 3), (6, 4), (6, 99), (9, 99), (9, 99)):
        search = Search(tmp_path, trees, RATES, trials=trials)
        run = search.go(rungs=rungs)
    pieces = [(rung["trial_id"], rung["from"]) for rung in search.stand_in.rungs()]
    assert len(pieces) == len(set(pieces))
    assert len(set(configurations(run))) == 9
    assert "running" not in run.trials["status"].to_pylist()
    study = optuna.load_study(study_name=None, storage=f"sqlite:///{run.path / 'study.db'}")
    assert {trial.number for trial in study.best_trials} == set(run.pareto["trial_id"].to_pylist())


@pytest.mark.parametrize("writes", range(1, 14))
def test_a_crash_after_any_write_to_the_study_loses_nothing(trees, tmp_path, monkeypatch, writes):
    search, countdown = Search(tmp_path, trees, SIX, trials=2), iter(range(writes, -99, -1))
    real = StudyStore._row_id

    def crashing(store, trial):
        if next(countdown) == 1:
            raise KeyboardInterrupt
        return real(store, trial)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StudyStore, "_row_id", crashing)
        search.go()
        raise KeyboardInterrupt  # The run had fewer writes.
    run = Search(tmp_path, trees, SIX, trials=2).go()
    assert run.saved_trials() == set(completed(run.trials)["trial_id"].to_pylist()) != set()
    for row in run.trials.to_pylist():
        epochs = [e["epoch"] for e in run.epochs.to_pylist() if e["trial_id"] == row["trial_id"]]
        assert epochs == list(range(1, row["epochs_trained"] + 1))


def test_a_trial_whose_checkpoint_was_deleted_starts_again(trees, tmp_path):
    Search(tmp_path, trees, SIX, trials=1).go(rungs=1)
    shutil.rmtree(tmp_path / "run" / "checkpoints")
    assert Search(tmp_path, trees, SIX, trials=1).go().epochs["epoch"].to_pylist() == [
        *range(1, 100)
    ]


def test_a_time_budget_ends_on_time_with_finished_finalists(trees, tmp_path):
    class Simulated(Clock):
        elapsed = 0.0

    clock = Simulated(0, 900)
    search = Search(tmp_path, trees, RATES, clock, time=900)

    def train(task, rung):
        outcome = search.stand_in(task, rung)
        clock.elapsed += outcome.seconds
        return outcome

    run = search.go(train)
    assert 700 < clock.elapsed <= 900
    assert len(run.pareto) >= 2
    assert len(run.trials) > 900 / 99
    assert all(trial.progress.at_rung_end for trial in search.store.in_state(State.PAUSED))


def test_a_trial_that_waits_at_the_deadline_goes_on_under_a_longer_time(trees, tmp_path):
    now = [0.0]
    search = Search(tmp_path, trees, SIX, Clock(0, 900, lambda: now[0]), time=900)
    while not (search.store.in_state(State.WAITING) and any(t.final for t in search.store.trials)):
        search.go(rungs=1)
    waiting = {
        trial.trial_id: trial.progress.trained for trial in search.store.in_state(State.WAITING)
    }
    now[0] = 900
    assert len(list(search.go().path.glob("checkpoints/*"))) >= len(waiting)
    rows = Search(tmp_path, trees, SIX, time=9000).go().trials.to_pylist()
    assert any(rows[trial_id]["epochs_trained"] > epochs for trial_id, epochs in waiting.items())
    pieces = [(rung["trial_id"], rung["from"]) for rung in search.stand_in.rungs()]
    assert len(pieces) == len(set(pieces))


def test_weights_off_the_front_are_kept_up_to_a_size(trees, tmp_path, monkeypatch):
    run = Search(tmp_path, trees, RATES, trials=8, halving=False, objective="iou").go()
    assert len(run.saved_trials()) == 8 > len(run.pareto)
    assert not run.pick(by="params").note
    monkeypatch.setitem(monitor.KEPT_BYTES, "auto", 3.5 * run.model_path(0).stat().st_size)
    run = Search(tmp_path, trees, RATES, trials=8, halving=False, objective="iou").go()
    assert len(run.saved_trials() - set(run.pareto["trial_id"].to_pylist())) == 3
    assert run.saved_trials() > set(run.pareto["trial_id"].to_pylist())


def test_a_run_keeps_the_scoring_of_empty_masks_that_it_began_with(trees, tmp_path):
    data = shutil.copytree(trees, tmp_path / "data")
    Image.new("L", (96, 96)).save(data / "masks" / "tree_0000.png")

    def iou_for_nothing(trials):
        search = Search(tmp_path, data, SIX, trials=trials)
        search.go()
        return score(search.config.task.truth(0), np.zeros((96, 96), bool))["iou"]

    assert [iou_for_nothing(1), iou_for_nothing(2)] == [None, None]
    description = tmp_path / "run" / "run.yaml"
    description.write_text(description.read_text().replace("rewards_empty: false\n", ""))
    assert [iou_for_nothing(3), iou_for_nothing(4)] == [1, 1]


@pytest.mark.parametrize("length", [{}, {"epochs": None, "increment": 20}], ids=["fixed", "open"])
def test_changing_the_test_masks_changes_no_decision(trees, tmp_path, length):
    def train(task, rung):
        outcome = train_rung(task, rung)
        return replace(outcome, seconds=float(len(outcome.curve)))  # Not this machine's noise.

    space = {"learning_rate": "{low: 1e-3, high: 3e-2, log: true}", "epochs": 6, "batch_size": 1}
    space |= {"head": "twig", "resolution": 32, "depth": 2, "decoder_width": "[0.25, 0.5]"} | length
    data = shutil.copytree(trees, tmp_path / "data")
    before = Search(tmp_path / "before", data, space, trials=4).go(train)
    for row in before.split.to_pylist():
        if row["split"] == "test":
            Image.fromarray(np.array(Image.open(row["mask"]))[::-1]).save(row["mask"])
    after = Search(tmp_path / "after", data, space, trials=4).go(train)
    assert configurations(after) == configurations(before)
    decided = ["trial_id", "status", "val_iou"]
    assert after.pareto.select(decided) == before.pareto.select(decided)
    assert after.images != before.images


def test_a_warm_start_begins_near_the_earlier_runs_best_rate(trees, tmp_path):
    space = RATES | {"resolution": 64, "decoder_width": 0.25}
    options = {"objective": "iou", "halving": False}
    earlier = Search(tmp_path / "a", trees, space, trials=12, **options).go()
    run = Search(tmp_path / "b", trees, space, trials=1, warm_start=earlier.path, **options).go()
    assert 5e-4 < run.trials["learning_rate"][0].as_py() < 2e-3


def test_a_run_whose_first_trials_all_fail_stops_and_shows_why(trees, tmp_path):
    search = Search(tmp_path, trees, RATES, trials=20)
    with pytest.raises(SegfrontError, match="4 x The loss became NaN"):
        for _ in range(4):
            search.scheduler.failed(search.next_rung().trial_id, "The loss became NaN")
    corrected = Search(tmp_path, trees, SIX, trials=1).go()
    assert corrected.trials["status"].to_pylist() == ["completed"]


def test_a_trial_outlives_lost_workers_unless_it_keeps_killing_them(trees, tmp_path):
    search = Search(tmp_path, trees, RATES, trials=2)
    for _ in range(4):
        assert search.store.trials[0].state is State.QUEUED
        search.scheduler.lost(search.next_rung().trial_id, "segmentation fault")
    first, second = search.go().trials.to_pylist()
    assert "segmentation fault" in first["error"]
    assert (first["status"], second["status"]) == ("failed", "completed")


@pytest.mark.parametrize(
    ("space", "options", "difference"),
    [
        ({"epochs": 5}, {}, "the space's epochs was 99, and is now 5"),
        ({}, {"seed": 1}, "--seed was 0, and is now 1"),
        ({}, {"objective": "iou"}, "--objective was"),
        ({}, {"max_gflops": 3}, "--max-gflops was not set"),
    ],
)
def test_changed_settings_are_named(trees, tmp_path, space, options, difference):
    Search(tmp_path, trees, SIX, trials=1).go()
    stored = (tmp_path / "run" / "run.yaml").read_text()
    with pytest.raises(UserError, match=difference):
        Search(tmp_path, trees, SIX | space, trials=1, **options)
    assert (tmp_path / "run" / "run.yaml").read_text() == stored


def test_moved_data_resumes_and_an_edited_mask_is_named(trees, tmp_path):
    Search(tmp_path, trees, SIX, trials=1).go()
    moved = shutil.copytree(trees, tmp_path / "moved")
    assert len(Search(tmp_path, moved, SIX, trials=2).go().trials) == 2
    mask = moved / "masks" / "tree_0003.png"
    Image.fromarray(np.array(Image.open(mask))[::-1]).save(mask)
    with pytest.raises(UserError, match=r"pairs edited \(1\): .*tree_0003"):
        Search(tmp_path, moved, SIX, trials=2)
