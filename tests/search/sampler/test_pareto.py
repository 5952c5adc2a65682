import copy
import itertools
import math

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState, create_trial

from search.sampler.acquisition import Acquisition
from search.sampler.history import MOST_RECORDS
from search.sampler.pareto import ParetoSampler, SpaceExhausted
from search.sampler.prior import paper_prior, run_prior

optuna.logging.set_verbosity(optuna.logging.ERROR)

SKILL = {"a": 0.0, "b": 0.3, "c": 0.1, "d": -0.2}
SIZES = [32, 64, 128, 256]
SPACE = {"kind": CategoricalDistribution(list(SKILL)), "size": CategoricalDistribution(SIZES)}
WIDE = SPACE | {"rate": FloatDistribution(1e-4, 1e-1, log=True)}


def cost(params):
    return params["size"] ** 2 / 1000


def quality(params):
    off = math.log10(params.get("rate", 1e-2)) + 2
    return SKILL[params["kind"]] - 20 / params["size"] - 0.2 * off**2


def objective(trial):
    trial.suggest_categorical("kind", list(SKILL))
    trial.suggest_categorical("size", SIZES)
    return quality(trial.params), cost(trial.params)


def new_study(sampler, directions=("maximize", "minimize"), **options):
    return optuna.create_study(directions=list(directions), sampler=sampler, **options)


def train(study, space, count, score=lambda params: (quality(params), cost(params))):
    for _ in range(count):
        params = study.sampler.propose(study)
        if params is None:
            break
        trial = study.ask({key: space[key] for key in params})
        assert trial.params == params
        values = score(params)
        study.tell(trial, values, TrialState.FAIL if values is None else None)
    return [trial.params for trial in study.trials]


def distinct(trials):
    return len({frozenset(trial.params.items()) for trial in trials})


def progress(params, score, seconds=1.0, epoch=2):
    rungs = [{"epoch": epoch, "swept_iou": score, "values": [score, cost(params)]}]
    return {"progress": {"trained": epoch, "epochs": 6, "seconds": seconds, "rungs": rungs}}


@pytest.mark.parametrize("jobs", [1, 3])
def test_finite_space_is_tried_once_and_then_the_study_stops(jobs):
    study = new_study(ParetoSampler(cost, 0))
    study.optimize(objective, n_trials=50, n_jobs=jobs)
    completed = study.get_trials(states=[TrialState.COMPLETE])
    assert len(completed) == distinct(completed) == 16
    assert len(study.trials) < 16 + jobs


def test_optimising_a_used_up_space_again_trains_nothing():
    study = new_study(ParetoSampler(cost, 0))
    study.optimize(objective, n_trials=50)
    study.optimize(objective, n_trials=50)
    assert [trial.state for trial in study.trials[16:]] == [TrialState.PRUNED]


def test_used_up_space_is_known_before_a_trial_is_made():
    study = new_study(ParetoSampler(cost, 0, space=SPACE))
    assert len(train(study, SPACE, 20)) == 16
    with pytest.raises(SpaceExhausted):
        study.ask(SPACE)


@pytest.mark.parametrize("seed", range(4))
def test_forbidden_combinations_are_never_suggested(seed):
    def picky(params):
        return (
            None
            if (params["kind"], params["size"] < 100) != ("b", False) and params["size"] != 64
            else cost(params)
        )

    study = new_study(ParetoSampler(picky, seed))
    study.optimize(objective, n_trials=50)
    assert len(study.trials) == 6
    assert all(picky(trial.params) for trial in study.trials)


@pytest.mark.parametrize("seed", range(4))
def test_conditional_keys_are_learned_from_the_trials(seed):
    def branching_cost(params):
        return {
            "index": lambda: 1,
            "net": lambda: params["depth"],
            "big": lambda: 9 * params["width"],
        }[params["head"]]()

    def branching(trial):
        head = trial.suggest_categorical("head", ["index", "net", "big"])
        if head == "net":
            trial.suggest_int("depth", 2, 5)
        if head == "big":
            trial.suggest_float("width", 0.5, 1.0, step=0.25)
        return branching_cost(trial.params) ** 0.5, branching_cost(trial.params)

    study = new_study(ParetoSampler(branching_cost, seed))
    study.optimize(branching, n_trials=30)
    assert len(study.trials) == distinct(study.trials) == 1 + 4 + 3


def test_a_cost_that_forbids_whatever_it_cannot_look_up_gets_past_the_first_trial():
    table = dict.fromkeys(itertools.product(SKILL, SIZES), 1.0)
    study = new_study(ParetoSampler(lambda params: table.get(tuple(params.values())), 0))
    study.optimize(objective, n_trials=50)
    assert len(study.trials) == distinct(study.trials) == 16


def test_a_mistake_in_the_cost_function_is_shown():
    study = new_study(ParetoSampler(lambda params: params["sise"], 0))
    with pytest.raises(KeyError, match="sise"):
        study.optimize(objective, n_trials=3)


def test_a_range_that_depends_on_an_earlier_key_is_respected():
    def nested(trial):
        outer = trial.suggest_int("outer", 1, 4)
        return trial.suggest_int("inner", 1, outer), outer

    study = new_study(ParetoSampler(lambda params: params["outer"], 0))
    study.optimize(nested, n_trials=30)
    completed = study.get_trials(states=[TrialState.COMPLETE])
    assert len(completed) == distinct(completed) == 10


def test_inactive_keys_do_not_make_a_configuration_new():
    def active(params):
        return {k: v for k, v in params.items() if k != "size" or params["kind"] == "a"}

    sampler = ParetoSampler(
        lambda p: p.get("size", 1),
        0,
        space=SPACE,
        active=active,
        allowed=lambda p: p["kind"] != "d",
    )
    tried = train(new_study(sampler), SPACE, 20, lambda p: (SKILL[p["kind"]], p.get("size", 1)))
    assert sorted(params["kind"] for params in tried) == list("aaaabc")


def test_enqueued_parameters_are_kept_and_not_repeated():
    study = new_study(ParetoSampler(cost, 0))
    study.enqueue_trial({"kind": "d", "size": 256})
    study.enqueue_trial({"kind": "d"})
    study.optimize(objective, n_trials=50)
    assert study.trials[1].params["kind"] == "d"
    assert len(study.trials) == distinct(study.trials) == 16


@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_one_objective_finds_the_optimum_in_either_direction(direction):
    sign = 1 if direction == "maximize" else -1
    study = new_study(ParetoSampler(cost, 0, space=WIDE), [direction])
    train(study, WIDE, 25, lambda params: sign * quality(params))
    assert sign * study.best_value > quality({"kind": "b", "size": 256}) - 0.02


@pytest.mark.parametrize("objectives", [2, 3, 5])
def test_front_is_found_long_before_the_space_is_used_up(objectives):
    space = SPACE | {"rate": CategoricalDistribution([1e-4, 1e-3, 1e-2, 1e-1])}
    signs = [1, -1, 1, -1][: objectives - 1]
    directions = ["maximize" if sign > 0 else "minimize" for sign in [*signs, -1]]
    study = new_study(ParetoSampler(cost, 1, space=space), directions)
    tried = train(study, space, 22, lambda p: (*(sign * quality(p) for sign in signs), cost(p)))
    assert all({"kind": "b", "size": size, "rate": 1e-2} in tried for size in SIZES)


def test_the_last_objective_is_modelled_when_it_is_not_the_cost():
    sampler = ParetoSampler(cost, 0, space=WIDE, cost_is_objective=False)
    study = new_study(sampler)
    train(study, WIDE, 25, lambda params: (1.0, -quality(params)))
    assert -min(t.values[1] for t in study.trials) > quality({"kind": "b", "size": 256}) - 0.1


def test_constant_and_infinite_scores_do_not_stop_the_search():
    scores = itertools.cycle([0.0, 0.0, -math.inf, 0.0])
    study = new_study(ParetoSampler(cost, 0, space=SPACE))
    assert len(train(study, SPACE, 20, lambda params: (next(scores), cost(params)))) == 16


def test_failures_are_avoided():
    def score(params):
        return None if params["kind"] in "ad" else (quality(params), cost(params))

    tried = train(new_study(ParetoSampler(cost, 0, space=WIDE)), WIDE, 30, score)
    assert sum(params["kind"] in "ad" for params in tried[10:]) <= 2


def test_running_trials_spread_out():
    study = new_study(ParetoSampler(lambda _: 1, 0, space=WIDE), ["maximize"])
    train(study, WIDE, 6, quality)
    running = [study.ask(WIDE).params for _ in range(5)]
    assert len({(p["kind"], p["size"], round(2 * math.log10(p["rate"]))) for p in running}) == 5


def test_stopped_trials_teach_without_their_scores_counting_as_final():
    """Every early score is far below every final one, and yet kind b's are the best."""
    study = new_study(ParetoSampler(cost, 0, space=WIDE))
    for kind, size, rate in itertools.product(SKILL, [32, 128], [3e-3, 2e-2]):
        params = {"kind": kind, "size": size, "rate": rate}
        done = kind in "ad"
        trial = create_trial(
            state=TrialState.COMPLETE if done else TrialState.PRUNED,
            values=[quality(params), cost(params)] if done else None,
            params=params,
            distributions=WIDE,
            user_attrs=progress(params, quality(params) - 5),
        )
        study.add_trial(trial)
    assert study.sampler.propose(study)["kind"] == "b"


def timed_study(seconds):
    study = new_study(ParetoSampler(cost, 0, space=WIDE))
    for kind, size in itertools.product(SKILL, SIZES):
        params = {"kind": kind, "size": size, "rate": 3e-3}
        attrs = progress(params, 0.0, seconds(params), epoch=6)
        values = [-20 / size, cost(params)]
        study.add_trial(
            create_trial(values=values, params=params, distributions=WIDE, user_attrs=attrs)
        )
    return study


@pytest.mark.parametrize("quick", ["a", "c"])
def test_measured_training_time_sets_the_price(quick):
    study = timed_study(lambda params: 1 if params["kind"] == quick else 100)
    assert study.sampler.propose(study)["kind"] == quick


def test_what_can_finish_in_the_time_left_comes_first():
    study = timed_study(lambda params: 1 + (params["size"] != 128))
    assert study.sampler.propose(study, seconds_left=1.3)["size"] == 128


def test_slow_costs_are_counted_sparingly_and_the_limit_holds():
    space = WIDE | {"depth": CategoricalDistribution(list(range(1, 41)))}
    counted = []

    def exact(params):
        return cost(params) * params["depth"] * {"a": 1, "b": 3, "c": 0.5, "d": 9}[params["kind"]]

    def slow(params):
        counted.append((params["kind"], params["size"], params["depth"]))
        return None if params["depth"] == 2 else exact(params)

    sampler = ParetoSampler(slow, 0, space=space, cost_keys=["kind", "size", "depth"], max_cost=60)
    study = new_study(sampler)
    assert exact(train(study, space, 1, lambda p: (0, exact(p)))[0]) < 10
    assert len(counted) <= 2
    tried = train(study, space, 20, lambda p: (quality(p) + math.log(p["depth"]), exact(p)))
    assert all(exact(params) <= 60 and params["depth"] != 2 for params in tried)
    assert len(counted) == len(set(counted)) <= 50


def test_a_limit_that_nothing_meets_is_found_without_counting_everything():
    space, counted = {"size": CategoricalDistribution(list(range(100, 1000)))}, []
    sampler = ParetoSampler(
        lambda p: counted.append(p) or cost(p), 0, space=space, cost_keys=["size"], max_cost=1
    )
    assert sampler.propose(new_study(sampler)) is None
    assert len(counted) < 50


def test_resumed_study_goes_on_without_repeats(tmp_path):
    options = {"storage": f"sqlite:///{tmp_path}/s.db", "study_name": "s", "load_if_exists": True}
    for count in (7, 50):
        study = new_study(ParetoSampler(cost, 0), **options)
        study.optimize(objective, n_trials=count)
    assert len(study.trials) == distinct(study.trials) == 16


def test_seed_decides_and_other_attributes_do_not():
    def search(seed, test_score):
        study = new_study(copy.deepcopy(ParetoSampler(cost, seed, space=WIDE)))
        for _ in range(6):
            trial = study.ask(WIDE)
            trial.set_user_attr("test_iou", test_score(trial.params))
            study.tell(trial, (quality(trial.params), cost(trial.params)))
        return [trial.params for trial in study.trials]

    assert search(0, quality) == search(0, cost) != search(1, quality)


def test_long_study_is_modelled_from_a_bounded_choice(monkeypatch):
    sizes, cholesky = [], np.linalg.cholesky
    monkeypatch.setattr(np.linalg, "cholesky", lambda a: sizes.append(len(a)) or cholesky(a))
    study = new_study(optuna.samplers.RandomSampler(0))
    for _ in range(3 * MOST_RECORDS):
        trial = study.ask(WIDE)
        study.tell(trial, (quality(trial.params), cost(trial.params)))
    assert ParetoSampler(cost, 0, space=WIDE).propose(study)["kind"] == "b"
    assert max(sizes) == MOST_RECORDS


def earlier_run(skill):
    """Of another space: a key more, a kind more, and other sizes."""
    return run_prior(
        (
            ({"kind": kind, "size": size, "old": None}, {"iou": value - 20 / size, "cpr": None})
            for (kind, value), size in itertools.product((skill | {"z": 0}).items(), [48, 512])
        ),
        ["iou", "gflops"],
    )


@pytest.mark.parametrize("seed", range(3))
def test_warm_start_begins_with_what_won_before(seed):
    study = new_study(ParetoSampler(cost, seed, space=SPACE, prior=earlier_run(SKILL)))
    assert [params["kind"] for params in train(study, SPACE, 2)] == ["b", "b"]


def test_own_results_outweigh_a_wrong_prior():
    prior = earlier_run({kind: -value for kind, value in SKILL.items()})
    tried = train(new_study(ParetoSampler(cost, 0, space=WIDE, prior=prior)), WIDE, 24)
    assert tried[0]["kind"] == "d"
    assert sum(params["kind"] == "b" for params in tried[-8:]) >= 6


@pytest.mark.parametrize("prior", [run_prior([], ["iou", "gflops"]), paper_prior([True, False])])
def test_a_prior_about_other_things_does_no_harm(prior):
    study = new_study(ParetoSampler(cost, 0, space=SPACE, prior=prior))
    assert len(train(study, SPACE, 20)) == 16


def test_paper_prior_prefers_the_papers_better_head():
    space = {"head": CategoricalDistribution(["pspnet", "deeplabv3", "unetplusplus"])}
    sampler = ParetoSampler(lambda _: 1, 0, space=space, prior=paper_prior([True, False]))
    assert sampler.propose(new_study(sampler)) == {"head": "unetplusplus"}


def in_parallel(slots, count):
    """Trials end in the order of their starts, each when its slot is needed."""
    study, running = new_study(ParetoSampler(cost, 0, space=WIDE)), []
    for _ in range(count):
        if len(running) == slots:
            ended = running.pop(0)
            study.tell(ended, (quality(ended.params), cost(ended.params)))
        params = study.sampler.propose(study, slots=slots)
        running.append(study.ask(WIDE))
        assert running[-1].params == params
    return study


def test_many_slots_share_a_fit_and_still_find_the_front(monkeypatch):
    fits = []
    monkeypatch.setattr(
        "search.sampler.pareto.Acquisition",
        lambda *given, **named: fits.append(1) or Acquisition(*given, **named),
    )
    trials = in_parallel(34, 72).trials
    assert (len(fits), distinct(trials)) == (72 / 6, 72)
    for size in SIZES:
        best = max(quality(trial.params) for trial in trials if trial.params["size"] == size)
        assert best > quality({"kind": "b", "size": size}) - 0.02
