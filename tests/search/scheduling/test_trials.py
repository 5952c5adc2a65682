import random

import pytest

from search.scheduling.trials import TRANSITIONS, State, TrialStore
from trainables.models.cost.flops import Cost


def store_of(count):
    store = TrialStore()
    for _ in range(count):
        store.add(None, {}, Cost(1, 1, 1), epochs=9)
    return store


def test_the_documented_statuses_cover_every_state():
    assert {state.value: state.status for state in State} == {
        **dict.fromkeys(["queued", "training", "waiting"], "running"),
        **dict.fromkeys(["paused", "pruned"], "stopped"),
        "completed": "completed",
        "failed": "failed",
    }


def test_a_finished_trial_never_changes():
    store = store_of(1)
    store.transition(0, State.TRAINING)
    failed = store.transition(0, State.FAILED, error="NaN")
    for state in State:
        with pytest.raises(ValueError, match="cannot go from failed"):
            store.transition(0, state)
    assert store.trials == [failed] and not store.unfinished


@pytest.mark.parametrize("seed", range(5))
def test_readers_at_any_pace_see_what_the_store_holds(seed):
    rng, store = random.Random(seed), store_of(8)
    readers = [(store.watch(), {}, pace) for pace in (1, 0.3, 0.02)]
    while store.unfinished:
        trial = rng.choice(list(store.unfinished.values()))
        state = rng.choice(sorted(TRANSITIONS[trial.state], key=str))
        store.transition(trial.trial_id, state, seconds=trial.progress.seconds + 1)
        for changes, seen, pace in readers:
            if rng.random() < pace or not store.unfinished:
                for before, now in changes():
                    assert before is seen.get(now.trial_id)
                    seen[now.trial_id] = now
                assert [seen[number] for number in range(8)] == store.trials


@pytest.mark.parametrize(
    ("state", "progress", "words"),
    [
        (State.COMPLETED, {"trained": 9}, "planned length"),
        (State.COMPLETED, {"trained": 4}, "stopped falling"),
        (State.COMPLETED, {"trained": 9, "steps": 100}, "planned length"),
        (State.COMPLETED, {"trained": 9, "steps": 60}, "time ran out"),
        (State.PRUNED, {"steps": 100}, "costs no more"),
        (State.PRUNED, {"trained": 3}, "too little"),
        (State.PAUSED, {"trained": 3}, "would continue"),
        (State.FAILED, {"error": "NaN"}, "failed"),
    ],
)
def test_a_trial_tells_why_it_ended(state, progress, words):
    store = TrialStore()
    store.add(None, {"steps": 100}, Cost(1, 1, 1), epochs=9)
    assert store.transition(0, State.TRAINING).reason is None
    assert words in store.transition(0, state, **progress).reason
