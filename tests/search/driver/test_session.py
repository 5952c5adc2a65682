"""One real search through the command, with real Ray, watched from outside."""

import contextlib
import ipaddress
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import duckdb
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

from search.cli.main import main
from search.results.folder import load_run
from tests import tiny
from tests.search.driver.processes import Driver, wait_until

# Every Python process of the run notes where it tries to connect, and is stopped from leaving
# the machine.
WATCHER = """
import os, sys

def note(text):
    with open(os.environ["WATCHED"], "a") as log:
        log.write(text + "\\n")

def watch(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", "::1", "localhost"):
        note(f"outward {host} {sys.orig_argv[:3]}")
        raise OSError("refused by the test")

note(f"watching {' '.join(sys.orig_argv[:3])}")
sys.addaudithook(watch)
"""
PLUGIN = """
from torch import nn
from search import add_backbone, add_loss, add_metric

class Plain(nn.Module):
    def __init__(self, pretrained):
        super().__init__()
        self.stages = nn.ModuleList(nn.Conv2d(c, 16, 3, 2, 1) for c in (3, 16, 16, 16, 16))

    def forward(self, x):
        return [x := stage(x).relu() for stage in self.stages]

add_backbone("plain", Plain)
add_metric("area_error", lambda truth, found: abs(truth.mean() - found.mean()), False)

def broken(logits, target, valid):
    return logits.mean() * float("nan")

add_loss("broken", broken)
"""


def segfront(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture(scope="module")
def searched(trees, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "sitecustomize.py").write_text(WATCHER)
    (folder / "plugin.py").write_text(PLUGIN)
    keys = {"loss": "[bce_dice, broken]", "resolution": "[64, 96]", "epochs": 8}
    keys["backbone"] = "plain"
    options = ["--data", trees, "--space", tiny.write_space(folder, **keys), "--trials", 8]
    options += [
        "--out",
        folder / "run 'one' 100%?",
        "--metrics",
        "area_error",
        "--save-every",
        "1s",
    ]
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    watched = {"PYTHONPATH": path, "WATCHED": str(folder / "watched")}
    driver = Driver(folder, *options, "--plugin", folder / "plugin.py", environment=watched)
    seen = SimpleNamespace(driver=driver, folder=folder, addresses=set(), status=None, second=None)
    seen.out = options[7]

    def has_ended():
        for process in (*driver.descendants(), driver.process):
            with contextlib.suppress(psutil.Error):
                for link in psutil.Process(process.pid).net_connections("inet"):
                    seen.addresses.add((link.status, (link.raddr or link.laddr).ip))
        if not seen.second and " epoch " in driver.output:
            seen.status = json.loads(segfront("status", seen.out, "--format", "json").stdout)
            seen.second = segfront("run", "--data", trees, "--space", "demo", "--out", seen.out)
        return driver.process.poll() is not None

    try:
        wait_until(has_ended, "the search")
        assert driver.process.returncode == 0, driver.output
        wait_until(lambda: not driver.descendants(), "Ray's processes to end", 30)
    finally:
        driver.kill_all()
    return seen


def test_a_local_run_listens_on_loopback_only_and_asks_no_metadata_address(searched):
    assert sum(status == psutil.CONN_LISTEN for status, _ in searched.addresses) >= 1
    for status, host in searched.addresses:
        address = ipaddress.ip_address(host)
        assert (getattr(address, "ipv4_mapped", None) or address).is_loopback, (status, host)
    watched = (searched.folder / "watched").read_text()
    assert "agent.py" in watched and "default_worker.py" in watched
    assert "dashboard.py" not in watched  # The process that would ask.
    assert "outward" not in watched


def test_pareto_parquet_is_the_brute_force_front_of_trials_parquet(searched):
    trials, pareto = (pd.read_parquet(searched.out / f"{n}.parquet") for n in ("trials", "pareto"))
    done = trials[trials.status == "completed"]
    merit = done[["val_iou", "val_ts_iou", "val_cpr"]].assign(cheap=-done.gflops).to_numpy()
    kept = [
        not any((other >= own).all() and (other > own).any() for other in merit) for own in merit
    ]
    expected = done[kept].sort_values(["gflops", "trial_id"]).reset_index(drop=True)
    assert len(expected) >= 2
    pd.testing.assert_frame_equal(pareto, expected, check_dtype=False)


@pytest.mark.parametrize("name", ["trials", "pareto"])
def test_pandas_and_duckdb_read_proper_types(searched, tmp_path, name):
    path = tmp_path / "table.parquet"
    path.write_bytes((searched.out / f"{name}.parquet").read_bytes())
    columns = ["trial_id", "head", "resolution", "pretrained", "gflops", "params", "test_iou"]
    kinds = "".join(dtype.kind for dtype in pd.read_parquet(path)[columns].dtypes)
    assert kinds == "iOibfif"
    types = duckdb.read_parquet(str(path)).select(*columns, "error").types
    expected = "BIGINT VARCHAR BIGINT BOOLEAN DOUBLE BIGINT DOUBLE VARCHAR"
    assert " ".join(map(str, types)) == expected


def test_a_failed_trial_has_its_reason_and_the_search_goes_on(searched):
    rows = load_run(searched.out).trials.to_pylist()
    assert len(rows) == 8
    for row in rows:
        assert row["status"] == ("failed" if row["loss"] == "broken" else "completed")
        assert ("NaN" in (row["error"] or "")) == (row["loss"] == "broken")


def test_the_per_image_scores_and_curves_agree_with_the_trials(searched):
    run = load_run(searched.out)
    images, epochs = run.images.to_pandas(), run.epochs.to_pandas()
    splits = run.split.to_pandas().set_index("image").split
    assert (images.split == images.image.map(splits)).all()
    for row in run.pareto.to_pylist():
        means = images[images.trial_id == row["trial_id"]].groupby("split").area_error.mean()
        assert (row["val_area_error"], row["test_area_error"]) == pytest.approx(
            (means.val, means.test)
        )
        assert epochs[epochs.trial_id == row["trial_id"]].epoch.tolist() == list(range(1, 9))


def test_predicting_and_scoring_the_test_photos_gives_the_test_columns(searched, trees, tmp_path):
    run = load_run(searched.out)
    row = json.loads(segfront("pick", run.path, "--format", "json").stdout)
    plugin = ("--plugin", searched.folder / "plugin.py")
    photos = [pair["image"] for pair in run.split.to_pylist() if pair["split"] == "test"]
    assert (
        segfront(
            "predict", run.path, "--trial", row["trial_id"], *photos, *plugin, "--out", tmp_path
        ).exit_code
        == 0
    )
    width = ("--thin-width", run.info["thin_width"])
    scores = json.loads(
        segfront("score", tmp_path, trees / "masks", *width, "--format", "json").stdout
    )
    for name in ("iou", "ts_iou", "cpr", "cl_dice"):
        assert scores[name] == pytest.approx(row[f"test_{name}"], abs=0.002)


def test_status_works_during_and_after_a_run(searched):
    assert searched.status["state"] == "running"
    after = json.loads(segfront("status", searched.out, "--format", "json").stdout)
    assert (after["state"], after["completed"], after["failed"]) == ("finished", 4, 4)
    assert "NaN" in segfront("status", searched.out).stdout


def test_a_second_run_on_the_same_folder_is_refused(searched):
    assert searched.second.exit_code == 2
    assert "Another search is running" in searched.second.stderr


def test_rays_chatter_goes_to_the_log(searched):
    assert "Started a local Ray" in (searched.out / "run.log").read_text()
    assert not any(word in searched.driver.output for word in ("INFO", "WARNING", "Traceback"))
    assert (searched.out / "report.html").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--data", "nowhere"], "nowhere"),
        (["--space", "smal"], "Did you mean 'small'"),
        (["--space", "small", "--sampler", "grid"], "needs lists"),
        (["--trials", "many"], "--trials many"),
        (["--workers-per-trial", "4000"], "Lower --gpus-per-trial, --workers-per-trial"),
        (["--out", "."], "would overwrite"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    result = segfront("run", "--gpus-per-trial", 0, *options)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["models"]


def test_help_and_the_python_names_load_nothing_heavy():
    code = (
        "import sys, search; from search import load_run; from search.cli.main import main\n"
        "main(['--help'], standalone_mode=False)\n"
        "assert not {'torch', 'ray', 'optuna'} & set(sys.modules)\n"
        "import search.run; from search import run; assert callable(run)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
