import os
import sys
import threading
from contextlib import closing

import pytest

from search.driver.background import Background
from search.results.folder import load_run
from spaces.errors import UserError
from tests.search.driver.in_process import Search
from tests.search.driver.processes import wait_until
from trainables.data.cache import build
from trainables.files import cache_folder

SCALED = {"head": "twig", "resolution": None, "epochs": None, "steps": 9, "scale": 0.5, "crop": 32}
pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


@pytest.fixture
def search(trees, tmp_path, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path / "cache"))
    return Search(tmp_path, trees, SCALED, trials=1)


def hold_photos(monkeypatch):
    """Returns the event that lets them be read, and the list of those that were."""
    released, read, read_photo = threading.Event(), [], build.read_photo

    def held(path, intensity):
        assert released.wait(60)
        read.append(path)
        return read_photo(path, intensity)

    monkeypatch.setattr(build, "read_photo", held)
    monkeypatch.setattr("trainables.parallel.usable_cores", lambda: 1)
    return released, read


def test_the_driver_goes_on_while_a_scale_is_cached(search, monkeypatch):
    (released, _), trial = hold_photos(monkeypatch), search.scheduler.next_trial(slots=1)
    with closing(Background(search.config.cache)) as jobs:
        assert not jobs.is_cached(trial)
        jobs.score_baselines(search.go(rungs=0), seconds=600).result()
        assert len(load_run(search.config.out).baseline_rows()) == 3
        released.set()
        wait_until(lambda: jobs.is_cached(trial), "the cache", 60)
    for name, size in search.config.task.arrays.files(0.5).items():
        assert (cache_folder() / name).stat().st_size == size


def test_a_search_that_ends_stops_the_caching_and_leaves_no_half_file(search, monkeypatch):
    released, read = hold_photos(monkeypatch)
    with closing(Background(search.config.cache)) as jobs:
        jobs.is_cached(search.scheduler.next_trial(slots=1))
        threading.Timer(1, released.set).start()
    assert len(read) == 1
    assert not list(cache_folder().rglob("*rgb-*"))


def test_an_error_in_the_caching_reaches_the_driver(search, monkeypatch):
    def changed(path, intensity):
        raise UserError("changed while it was being read")

    monkeypatch.setattr(build, "read_photo", changed)
    trial = search.scheduler.next_trial(slots=1)
    with (
        pytest.raises(UserError, match="changed"),
        closing(Background(search.config.cache)) as jobs,
    ):
        wait_until(lambda: jobs.is_cached(trial), "the cache", 60)


@pytest.mark.skipif(sys.platform != "linux", reason="Only there has a thread its own niceness")
def test_the_baselines_give_way_to_the_trials_and_the_driver_does_not(search, monkeypatch):
    before = os.nice(0)
    monkeypatch.setattr("search.driver.background.ensure_cheap_baselines", lambda *_: os.nice(0))
    with closing(Background(search.config.cache)) as jobs:
        assert jobs.score_baselines(None, seconds=1).result() == 19
    assert os.nice(0) == before
