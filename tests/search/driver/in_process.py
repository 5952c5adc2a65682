"""A search whose rungs run in this process, one at a time."""

import io
import time

from benchmarks.stand_in import StandIn
from search.config.request import read_request
from search.config.run_config import prepare
from search.driver import session
from search.driver.monitor import Monitor
from search.driver.view import ProgressView
from search.results.folder import load_run
from search.scheduling.scheduler import Clock
from search.store import run_folder
from spaces.keys import candidate_of
from tests import tiny

SIX = {"head": "unet", "resolution": "[64, 96, 128]", "decoder_width": "[0.25, 0.5]", "epochs": 99}
RATES = SIX | {"learning_rate": "{low: 1e-4, high: 1e-2, log: true}"}


class Search:
    def __init__(self, folder, data, space, clock=None, **options):
        folder.mkdir(exist_ok=True)
        options |= {"data": data, "space": tiny.write_space(folder, **space), "out": folder / "run"}
        self._open(read_request(options), clock)

    @classmethod
    def of(cls, request):
        search = cls.__new__(cls)
        search._open(request, None)
        return search

    def _open(self, request, clock):
        run_folder.check_usable(request.out)
        self.config = prepare(run_folder.with_stored_defaults(request))
        self.config.out.mkdir(exist_ok=True)
        self.store = session.open_store(self.config)
        self.clock = clock or Clock(time.monotonic(), None)
        self.scheduler = session.make_scheduler(self.config, self.store, self.clock)
        self.stand_in = StandIn(request.out.parent / "rungs.jsonl")

    def next_rung(self):
        trial = self.scheduler.next_trial(slots=1)
        if trial:
            self.config.cache.build([candidate_of(trial.params).size])
        return trial and session.start_rung(self.config, self.store, self.scheduler, trial)

    def go(self, train=None, rungs=10_000):
        for _ in range(rungs):
            if not (rung := self.next_rung()):
                self.scheduler.close()
                self.store.sweep()
                break
            result = (train or self.stand_in)(self.config.task, rung)
            self.scheduler.trained(rung.trial_id, result, rung.target.name)
        Monitor(self.config, self.store, self.clock, ProgressView(io.StringIO(), quiet=True))
        return load_run(self.config.out)
