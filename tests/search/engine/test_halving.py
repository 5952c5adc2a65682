import numpy as np
import pytest

from search.engine.halving import FIRST_RUNG_STEPS, MOST_WAITING, Halving, rung_epochs

RUNGS = (2, 6, 18)


def progress(final, cost, rungs=1, pace=1.0):
    """A curve that rises to `final`."""
    scores = [final * epoch / (epoch + 2) * 20 / 18 for epoch in RUNGS[:rungs]]
    return {
        "trained": RUNGS[rungs - 1],
        "epochs": RUNGS[-1],
        "seconds": pace * RUNGS[rungs - 1],
        "rungs": [
            {"epoch": epoch, "swept_iou": score, "values": [score, cost]}
            for epoch, score in zip(RUNGS, scores, strict=False)
        ],
    }


def search(models, seconds=np.inf, maximize=(True, False)):
    """One worker over (final score, cost) pairs. Gives each trial's last report, and the time."""
    halving, told, clock = Halving(maximize), {}, 0.0

    def tell(number, state, rungs):
        told[number] = state, models[number][1], progress(*models[number], rungs)
        halving.tell(number, *told[number])

    while True:
        closing = len(told) == len(models) or not halving.has_room(seconds - clock, 1)
        number = halving.promotion(closing, seconds - clock)
        if number is None and closing:
            return told, clock
        number = len(told) if number is None else number
        done = len(told[number][2]["rungs"]) if number in told else 0
        clock += RUNGS[done] - (0, *RUNGS)[done]
        tell(number, "completed" if done == 2 else "waiting", done + 1)
        for loser in halving.hopeless():
            tell(loser, "stopped", len(told[loser][2]["rungs"]))


def completed(told):
    return {number for number, (state, *_) in told.items() if state == "completed"}


def random_models(seed, count):
    rng = np.random.default_rng(seed)
    return [
        (rng.uniform(0.2, 0.6) + 0.05 * size, 2.0**size) for size in rng.integers(5, size=count)
    ]


@pytest.mark.parametrize("steps", [1, 4, 13, 1000])
def test_rungs_rise_to_the_last_epoch_and_the_first_has_enough_steps(steps):
    for epochs in range(1, 300):
        rungs = rung_epochs(epochs, steps)
        assert list(rungs) == sorted(set(rungs)) and rungs[-1] == epochs
        assert len(rungs) == 1 or rungs[0] * steps >= FIRST_RUNG_STEPS
    assert len(rung_epochs(299, steps)) > 2


@pytest.mark.parametrize("seed", range(4))
def test_the_front_is_finished_and_most_others_are_not(seed):
    models = random_models(seed, 60)
    told, clock = search(models)
    front = {i for i, (q, c) in enumerate(models) if not any(p > q and d <= c for p, d in models)}
    best = [
        max(models[i][0] for i in completed(told) if models[i][1] <= models[j][1]) for j in front
    ]
    assert best == pytest.approx([models[j][0] for j in front], abs=0.01)
    assert len(completed(told)) < len(models) / 2 and clock < 0.55 * len(models) * RUNGS[-1]


def test_the_cheapest_and_least_accurate_model_is_finished():
    told, _ = search([*random_models(0, 20), (0.01, 0.9)])
    assert 20 in completed(told)


def test_a_costlier_and_worse_model_is_stopped_at_the_first_rung():
    told, _ = search([*random_models(0, 30), (0.1, 16.0)])
    assert told[30][0] == "stopped" and told[30][2]["trained"] == RUNGS[0]


def test_a_minimised_objective_promotes_the_lowest():
    told, _ = search([(loss, 1.0) for loss in (0.5, 0.4, 0.1, 0.7, 0.9)], maximize=[False])
    assert 2 in completed(told) and not {3, 4} & completed(told)


@pytest.mark.parametrize("seconds", [25, 60, 200])
def test_a_time_budget_is_kept_and_ends_with_finished_trials(seconds):
    told, clock = search(random_models(1, 500), seconds)
    assert completed(told)
    assert seconds - 2 * RUNGS[-1] < clock <= seconds


def test_a_slow_starter_is_promoted_if_its_relatives_did_well():
    def promoted(beliefs):
        halving = Halving([True, False], beliefs=beliefs)
        for number, final in enumerate([0.4, 0.5, 0.6]):
            halving.tell(number, "completed", 1.0, progress(final, 1.0, rungs=3))
        halving.tell(3, "waiting", 1.0, progress(0.4, 1.0))
        return halving.promotion(closing=True)

    assert promoted({}) is None
    assert promoted({3: np.array([[0.8], [0.001]])}) == 3


def test_the_waiting_pool_is_bounded():
    halving = Halving([True, False])
    for number, model in enumerate(random_models(0, 100)):
        halving.tell(number, "waiting", model[1], progress(*model))
    assert len(halving.hopeless()) == 100 - MOST_WAITING
    assert halving.promotion() not in [None, *halving.hopeless()]


def test_a_model_that_needs_no_training_joins_the_front():
    halving = Halving([True, False])
    rung = {"epoch": 0, "swept_iou": None, "values": [0.9, 0.0]}
    halving.tell(0, "completed", 0.0, {"trained": 0, "epochs": 0, "seconds": 0.1, "rungs": [rung]})
    halving.tell(1, "completed", 1.0, progress(0.3, 1.0, rungs=3))
    halving.tell(2, "waiting", 1.0, progress(0.35, 1.0))
    assert halving.hopeless() == [2]


def test_a_rival_in_training_holds_a_trial_back_but_does_not_stop_it():
    halving = Halving([True, False])
    for number, final in enumerate(np.linspace(0.2, 0.5, 12), 3):
        halving.tell(number, "completed", 1.0, progress(final, 1.0, rungs=3))
    halving.tell(0, "training", 1.0, progress(0.9, 1.0))
    halving.tell(1, "waiting", 1.0, progress(0.55, 1.0))
    halving.tell(2, "training", 1.0, None)
    assert halving.promotion(closing=True) is None and not halving.hopeless()
    halving.tell(0, "failed", 1.0, progress(0.9, 1.0))
    assert halving.promotion(closing=True) == 1


def test_unknown_values_and_early_completion_are_accepted():
    halving = Halving([True, False], cost_is_objective=False)
    for number, score in enumerate([0.5, 0.8, None]):
        report = progress(0.5, 3.0 if number == 0 else None)
        report["rungs"][0]["swept_iou"] = report["rungs"][0]["values"][0] = score
        halving.tell(number, "waiting" if number else "completed", 1.0, report)
    assert halving.promotion(closing=True) == 1


def test_telling_the_last_reports_again_restores_the_decisions():
    told, _ = search(random_models(2, 30))
    resumed = Halving([True, False])
    for number, report in told.items():
        resumed.tell(number, *report)
    assert resumed.promotion(closing=True) is None
    resumed.tell(30, "waiting", 1.0, progress(0.95, 1.0))
    assert resumed.promotion(closing=True) == 30
