"""The Tune trainable: an actor that is reused from rung to rung, with its workers."""

from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from search.execution.faults import Failure, WorkerError
from search.execution.resources import Resources
from search.execution.worker import PeerLost, Worker, WorkerConfig, root_cause
from trainables.training.work import Rung, RungResult

ROOT_CAUSE_SECONDS = 3


def resources_of(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    """A bundle for each worker. Several are actors beside the trainable, which needs none."""
    resources: Resources = config["resources"]
    bundle = {"CPU": resources.cpus, "GPU": resources.gpus}
    bundles = [bundle] if resources.workers == 1 else [{}, *[bundle] * resources.workers]
    if not config["avoided"]:
        return tune.PlacementGroupFactory(bundles, strategy="PACK")
    elsewhere = [{"ray.io/node-id": f"!in({','.join(config['avoided'])})"}] * resources.workers
    return tune.PlacementGroupFactory(bundles, strategy="PACK", bundle_label_selector=elsewhere)


class RungTrainable(tune.Trainable):
    """A failure is a result, and the actor is used again. After an error, Tune starts a new one."""

    def setup(self, config: dict[str, Any], worker_config: WorkerConfig) -> None:  # type: ignore[override]
        self._worker_config = worker_config
        self._worker: Worker | None = None
        self._ranks: list[Any] = []

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        rung, resources = self.config["rung"], self.config["resources"]
        result: RungResult | Failure
        try:
            result = self._alone(rung) if resources.workers == 1 else self._together(rung)
        except Exception as error:
            cause = root_cause(error)
            if not isinstance(cause, WorkerError):
                raise
            result = cause.failure
            if result.needs_new_process and resources.workers == 1:  # Ranks have been ended.
                raise WorkerError(result) from None
        # In a list that the driver empties, because Tune keeps every trial's last result.
        return {"result": [result], "done": True}

    def cleanup(self) -> None:
        for rank in self._ranks:
            ray.kill(rank)
        self._ranks = []

    def _alone(self, rung: Rung) -> RungResult:
        self._worker = self._worker or Worker(self._worker_config, self.config["resources"])
        return self._worker.train(rung)

    def _together(self, rung: Rung) -> RungResult:
        try:
            if not self._ranks:
                self._start_ranks()
            outcome: RungResult = _all([rank.train.remote(rung) for rank in self._ranks])[0]
        except Exception:
            self.cleanup()  # The others would wait for the failed rank for ever.
            raise
        return outcome

    def _start_ranks(self) -> None:
        resources: Resources = self.config["resources"]
        group = ray.util.get_current_placement_group()
        assert group is not None, "Tune starts every trial in one"
        self._ranks = [
            ray.remote(Worker)
            .options(
                num_cpus=resources.cpus,
                num_gpus=resources.gpus,
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, rank),
            )
            .remote(self._worker_config, resources, rank)
            for rank in range(resources.workers)
        ]
        addresses = _all([rank.address.remote() for rank in self._ranks])
        _all([rank.join.remote(addresses) for rank in self._ranks])


def _all(calls: list[Any]) -> list[Any]:
    """Every rank's result, or the error that came first.

    When one rank fails, the others raise `PeerLost`, which may arrive sooner than its cause.
    """
    pending, peer_lost = calls, None
    while pending:
        ready, pending = ray.wait(pending, timeout=ROOT_CAUSE_SECONDS if peer_lost else None)
        if not ready:
            break
        try:
            ray.get(ready)
        except PeerLost as error:
            peer_lost = error
    if peer_lost:
        raise peer_lost
    return ray.get(calls)
