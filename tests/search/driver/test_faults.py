"""Killing the driver, a rank or a node at random moments, and filling the disk."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from search.execution.launcher import private_settings
from search.results.folder import load_run
from tests import tiny
from tests.search.driver.processes import Driver, is_alive, wait_until

ENDED = ("completed", "stopped")  # Nothing pauses here, as there is no --time.
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)
SPACE = {"learning_rate": "{low: 1e-3, high: 2e-2, log: true}", "epochs": 3, "batch_size": 6}
SPACE["families"] = """
  squares: {head: un2, resolution: 32, decoder_width: 0.06}
  crops: {head: twig, scale: 0.75, crop: 32, optimizer: muon}
  open_ended: {head: twig, scale: [0.5, 1], crop: 32, optimizer: muon, increment: 10}"""


class Witness:
    """Opens every Parquet file at each look, and holds on to each trial that has ended."""

    def __init__(self, out):
        self.out, self.completed, self.seconds = out, {}, 0

    def look(self):
        tables = {
            path.stem: pq.read_table(pa.py_buffer(path.read_bytes()))
            for path in self.out.glob("*.parquet")
        }
        if "trials" in tables:
            rows = {row["trial_id"]: row for row in tables["trials"].to_pylist()}
            assert not [row["error"] for row in rows.values() if row["error"]]
            for trial_id, row in self.completed.items():
                assert rows[trial_id] == row
            self.completed = {i: row for i, row in rows.items() if row["status"] in ENDED}
            self.seconds = sum(row["train_seconds"] for row in rows.values())

    def watch(self, driver, condition, what):
        def met():
            self.look()
            driver.descendants()
            assert condition() or driver.process.poll() is None, driver.output
            return condition()

        wait_until(met, what)

    def see_training(self, driver):
        """More than can have been under way already."""
        self.watch(driver, lambda: "Training on" in driver.output, "Ray")
        self.look()
        goal = self.seconds + 2
        self.watch(driver, lambda: self.seconds >= goal, "training")

    def pause(self, driver, seconds):
        end = time.monotonic() + seconds
        self.watch(driver, lambda: time.monotonic() > end, "the pause")


@contextlib.contextmanager
def three_nodes():
    with private_settings():
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for cpus in (0, 1, 1):
                cluster.add_node(num_cpus=cpus, include_dashboard=False, object_store_memory=2**28)
            yield cluster
        finally:
            cluster.shutdown()


def ranks_under(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += [process] if "ray::Worker" in " ".join(process.cmdline()) else []
    return found


def play_round(fault, ending, options, witness, rng):
    with contextlib.ExitStack() as stack:
        if fault == "node":
            cluster = stack.enter_context(three_nodes())
            options = [*options, "--address", cluster.address]
        if fault == "rank" and psutil.cpu_count() > 1:
            options = [*options, "--workers-per-trial", 2, "--cpus-per-worker", 1]
        driver = Driver(witness.out.parent, *options, "--trials", 10_000)
        stack.callback(driver.kill_all)
        if fault == "start":
            witness.watch(driver, lambda: "Split" in driver.output, "the start")
            witness.pause(driver, rng.uniform(0, 8))
        else:
            witness.see_training(driver)
            witness.pause(driver, rng.uniform(0, 2))
        if fault == "rank":
            rng.choice(ranks_under(driver.descendants())).kill()
        if fault == "node":
            cluster.remove_node(rng.choice(list(cluster.worker_nodes)), allow_graceful=False)
        if fault in ("rank", "node"):
            witness.see_training(driver)

        started = driver.descendants()
        # A terminal sends Ctrl-C to the whole group.
        (os.killpg if ending == signal.SIGINT else os.kill)(driver.process.pid, ending)
        code = driver.process.wait(120)
        assert code == (-signal.SIGKILL if ending == signal.SIGKILL else 130), driver.output
        wait_until(lambda: not any(map(is_alive, started)), "the run's processes to end", 30)
        witness.look()


@pytest.mark.parametrize("rounds", [3, pytest.param(100, marks=pytest.mark.slow)])
def test_no_fault_loses_changes_or_repeats_a_completed_trial(trees, tmp_path, rounds):
    rng, witness = random.Random(rounds), Witness(tmp_path / "run")
    options = ["--data", trees, "--space", tiny.write_space(tmp_path, **SPACE)]
    options += ["--out", witness.out, "--save-every", "0.5s", "--gpus-per-trial", 0]
    for index in range(rounds):
        fault = ("rank", "node", "start", "driver", "driver")[index % 5]
        play_round(fault, SIGNALS[index % 3], options, witness, rng)

    last = Driver(tmp_path, *options, "--trials", len(load_run(witness.out).trials) + 1)
    assert last.process.wait(600) == 0, last.output
    witness.look()
    run = load_run(witness.out)
    assert len(witness.completed) == len(run.trials) > max(1, rounds // 5)
    distinct = "SELECT DISTINCT head, scale, learning_rate, steps, inherited_steps FROM trials"
    assert len(run.query(distinct)) == len(run.trials)
    lengths = {trial_id: row["epochs"] or 1 for trial_id, row in witness.completed.items()}
    assert Counter(run.epochs["trial_id"].to_pylist()) == lengths
    assert run.saved_trials() == set(witness.completed)
    assert len(run.query("SELECT DISTINCT head, increment FROM trials")) == 3 or rounds < 100
    assert not [*run.path.glob("checkpoints/*"), *run.path.glob(".*.partial")]


FULL_DISK = """
disk=$1; shift
mount -t tmpfs -o size=3m tmpfs "$disk" || exit
"$@" --out "$disk/run"; echo "first: $?"
mount -o remount,size=500m "$disk"
"$@" --out "$disk/run"; echo "second: $?"
"""


@pytest.mark.slow
def test_a_full_disk_stops_the_run_with_a_message_and_it_resumes(trees, tmp_path):
    (tmp_path / "disk").mkdir()
    command = [sys.executable, "-m", "search.run", "--data", trees, "--trials", "2"]
    command += ["--space", tiny.write_space(tmp_path), "--format", "csv"]
    private_mounts = ["unshare", "--map-root-user", "--mount", "sh", "-c", FULL_DISK, "sh"]
    done = subprocess.run(
        [*private_mounts, tmp_path / "disk", *command], capture_output=True, text=True
    )
    assert "first: 1" in done.stdout and "second: 0" in done.stdout, done.stderr
    assert "No space left" in done.stderr and "the same command resumes" in done.stderr
    assert "Traceback" not in done.stderr and "failed" not in done.stderr
