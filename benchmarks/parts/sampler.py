"""The time of one suggestion, and of one halving decision, late in a search."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import CategoricalDistribution, FloatDistribution

from benchmarks.parts.timing import Timing, best_of
from search.sampler.pareto import ParetoSampler
from search.sampler.prior import paper_prior
from search.scheduling.halving import Halving
from search.scheduling.trials import Progress, State, Trial, TrialStore
from spaces.catalog.backbones import BACKBONES
from trainables.models.cost.flops import Cost

MAXIMIZE = [True, True, True, False]
SPACE = {
    "head": CategoricalDistribution(["unet", "unetplusplus", "fpn", "linknet", "pspnet", "manet"]),
    "backbone": CategoricalDistribution(list(BACKBONES)),
    "resolution": CategoricalDistribution([256, 512, 1024]),
    "decoder_width": CategoricalDistribution([0.25, 0.5, 1.0]),
    "dice_weight": FloatDistribution(0.3, 1.0),
    "topology_loss": CategoricalDistribution(["none", "cl_dice", "skeleton_recall"]),
    "topology_weight": FloatDistribution(0.1, 1.0),
    "learning_rate": FloatDistribution(1e-4, 3e-3, log=True),
}


def features(params: dict) -> dict:
    backbone = BACKBONES[params["backbone"]]
    return {"family": backbone.family, "size": backbone.params_m}


def cost(params: dict) -> float:
    per_pixel = 0.2 * features(params)["size"] + 3 * params["decoder_width"] ** 2
    return per_pixel * (params["resolution"] / 256) ** 2


def made_study(trials: int) -> optuna.Study:
    """Completed trials with independent noise on three scores, which makes a large front."""
    directions = ["maximize" if up else "minimize" for up in MAXIMIZE]
    study = optuna.create_study(directions=directions, sampler=optuna.samplers.RandomSampler(0))
    rng = np.random.default_rng(0)
    for _ in range(trials):
        trial = study.ask(SPACE)
        price = cost(trial.params)
        scores = 0.9 - 0.3 * price**-0.2 + rng.normal(0, 0.02, 3)
        rungs = [
            {"epoch": epoch, "swept_iou": share * scores[0], "values": [*share * scores, price]}
            for epoch, share in [(2, rng.normal(0.6, 0.03)), (6, rng.normal(0.8, 0.02)), (18, 1)]
        ]
        progress = {"trained": 18, "epochs": 18, "seconds": 10 + price, "rungs": rungs}
        trial.set_user_attr("progress", progress)
        study.tell(trial, rungs[-1]["values"])
    return study


def promotion_time(frozen: list[optuna.trial.FrozenTrial]) -> float:
    """The last 32 trials wait at their first rung, and each decision follows a new arrival."""
    trials = []
    for own in frozen:
        progress = Progress(**own.user_attrs["progress"])
        trial = Trial(own.number, own, {}, Cost(own.values[-1], 0, 0), progress, State.COMPLETED)
        if own.number >= len(frozen) - 32:
            early = replace(progress, trained=2, seconds=3.0, rungs=progress.rungs[:1])
            trial = replace(trial, progress=early, state=State.WAITING)
        trials.append(trial)
    store = TrialStore(trials)
    halving = Halving(store, MAXIMIZE, lambda cost: cost.gflops, True, {})

    def decide() -> None:
        for state in (State.QUEUED, State.TRAINING, State.WAITING):
            store.transition(len(trials) - 1, state)
        halving.to_prune()
        halving.promotion(not halving.has_room(3600, slots=8), 3600)

    decide()
    return best_of(decide)


def measure(folder: Path) -> Iterator[Timing]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for trials in (60, 200, 5000):
        study, size = made_study(trials), f"{trials:,} trials, 4 objectives"
        sampler = ParetoSampler(
            cost,
            0,
            space=SPACE,
            features=features,
            cost_keys=["head", "backbone", "resolution", "decoder_width"],
            prior=paper_prior(MAXIMIZE),
        )
        seconds = best_of(partial(sampler.propose, study))
        if trials == 60:
            study.sampler = optuna.samplers.GPSampler(seed=0)
            stock = best_of(partial(study.ask, SPACE), repeats=1)
            yield Timing("Suggest a trial", size, seconds, "Optuna GPSampler", stock)
        else:
            yield Timing("Suggest a trial", size, seconds)

        finished = study.get_trials(deepcopy=False)[:trials]
        yield Timing("Decide on a promotion", size, promotion_time(finished))
