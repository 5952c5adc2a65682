import numpy as np
import pytest

from benchmarks.replay import TableProblem, by_scheduler
from benchmarks.table import Epoch, Row, Table
from search.scheduling.halving import FIRST_RUNG_STEPS, MOST_WAITING, Halving, rung_epochs
from search.scheduling.trials import Progress, State, Trial, TrialStore
from trainables.models.cost.flops import Cost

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


class InOrder(TableProblem):
    def sampler(self, *_):
        return ({"model": number} for (number,) in self.table.rows)

    def rungs(self, params):
        return RUNGS


def search(models, seconds=None, maximize=True):
    """The scheduler over (final score, cost) pairs. Gives the store, and the time."""
    rows = {}
    for number, (final, cost) in enumerate(models):
        scores = [final * epoch / (epoch + 2) * 20 / 18 for epoch in range(1, 19)]
        rows[number,] = Row(cost, [Epoch((s,), s, at) for at, s in enumerate(scores, 1)])
    problem, store = InOrder(Table(["model"], [maximize], rows), 0, None), TrialStore()
    return store, sum(spent for spent, _ in by_scheduler(problem, store, len(models), seconds))


def completed(store):
    return {trial.trial_id for trial in store.trials if trial.state is State.COMPLETED}


def halving_over(*trials, beliefs=None, cost_is_objective=True):
    """Each trial is a state, a cost and its progress."""
    store = TrialStore(
        Trial(number, None, {}, Cost(cost, 0, 0), Progress(**report), State(state))
        for number, (state, cost, report) in enumerate(trials)
    )
    return store, Halving(store, [True, False], price, cost_is_objective, beliefs or {})


def price(cost):
    return cost.gflops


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
    store, clock = search(models)
    front = {i for i, (q, c) in enumerate(models) if not any(p > q and d <= c for p, d in models)}
    best = [
        max(models[i][0] for i in completed(store) if models[i][1] <= models[j][1]) for j in front
    ]
    assert best == pytest.approx([models[j][0] for j in front], abs=0.01)
    assert len(completed(store)) < len(models) / 2 and clock < 0.55 * len(models) * RUNGS[-1]


def test_the_cheapest_and_least_accurate_model_is_finished():
    store, _ = search([*random_models(0, 20), (0.01, 0.9)])
    assert 20 in completed(store)


def test_a_costlier_and_worse_model_is_pruned_at_the_first_rung():
    store, _ = search([*random_models(0, 30), (0.1, 16.0)])
    assert (store.trials[30].state, store.trials[30].progress.trained) == (State.PRUNED, RUNGS[0])


def test_a_minimised_objective_promotes_the_lowest():
    store, _ = search([(loss, 1.0) for loss in (0.5, 0.4, 0.1, 0.7, 0.9)], maximize=False)
    assert 2 in completed(store) and not {3, 4} & completed(store)


@pytest.mark.parametrize("seconds", [25, 60, 200])
def test_a_time_budget_is_kept_and_ends_with_finished_trials(seconds):
    store, clock = search(random_models(1, 500), seconds)
    assert completed(store)
    assert 0.85 * seconds - 2 * RUNGS[-1] < clock <= seconds


def finished(*finals):
    return [("completed", 1.0, progress(final, 1.0, rungs=3)) for final in finals]


def test_a_slow_starter_is_promoted_if_its_relatives_did_well():
    def promoted(beliefs):
        trials = *finished(0.4, 0.5, 0.6), ("waiting", 1.0, progress(0.4, 1.0))
        return halving_over(*trials, beliefs=beliefs)[1].promotion(closing=True)

    assert promoted({}) is None
    assert promoted({3: np.array([[0.8], [0.001]])}) == 3


def test_the_waiting_pool_is_bounded():
    _, halving = halving_over(*(("waiting", m[1], progress(*m)) for m in random_models(0, 100)))
    assert len(halving.to_prune()) == 100 - MOST_WAITING
    assert halving.promotion() not in [None, *halving.to_prune()]


def test_a_model_that_needs_no_training_joins_the_front():
    rung = {"epoch": 0, "swept_iou": None, "values": [0.9, 0.0]}
    index = "completed", 0.0, {"trained": 0, "epochs": 0, "seconds": 0.1, "rungs": [rung]}
    _, halving = halving_over(index, *finished(0.3), ("waiting", 1.0, progress(0.35, 1.0)))
    assert halving.to_prune() == [2]


def test_a_rival_in_training_holds_a_trial_back_but_does_not_prune_it():
    store, halving = halving_over(
        ("training", 1.0, progress(0.9, 1.0)),
        ("waiting", 1.0, progress(0.55, 1.0)),
        ("training", 1.0, {"epochs": 18}),
        *finished(*np.linspace(0.2, 0.5, 12)),
    )
    assert halving.promotion(closing=True) is None and not halving.to_prune()
    store.transition(0, State.FAILED)
    assert halving.promotion(closing=True) == 1


def test_unknown_values_and_early_completion_are_accepted():
    trials = []
    for number, score in enumerate([0.5, 0.8, None]):
        report = progress(0.5, 3.0 if number == 0 else None)
        report["rungs"][0]["swept_iou"] = report["rungs"][0]["values"][0] = score
        trials.append(("waiting" if number else "completed", 1.0, report))
    assert halving_over(*trials, cost_is_objective=False)[1].promotion(closing=True) == 1


def test_the_store_alone_restores_the_decisions():
    store, _ = search(random_models(2, 30))
    resumed = Halving(store, [True, False], price, True, {})
    assert resumed.promotion(closing=True) is None
    store.add(None, {}, Cost(1.0, 0, 0), 18)
    store.transition(30, State.TRAINING)
    store.transition(30, State.WAITING, **progress(0.95, 1.0))
    assert resumed.promotion(closing=True) == 30
