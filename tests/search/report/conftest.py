import os
import shutil
import warnings

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.report_page import QUIET
from search.report.baselines.cheap import ensure_cheap_baselines
from search.report.page import write_report
from search.results.folder import load_run
from search.results.status import Status, write_status
from tests.search.driver.in_process import Search
from tests.search.report.pages import SCRIPT, Browser
from trainables.data.demo import write_demo
from trainables.training.rung import train_rung

TWIGS = {"head": "twig", "epochs": None, "resolution": None, "increment": 25, "optimizer": "muon"}
TWIGS |= {"scale": "[0.05, 0.125]", "crop": 32, "depth": 3, "decoder_width": 0.5}


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield Browser(playwright.chromium.launch(executable_path=program, args=QUIET))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A real search, on photos that are larger than the page's panes. Not to be changed."""
    folder = tmp_path_factory.mktemp("trained") / "my trees"
    write_demo(folder, 25, 640)
    for path in list(folder.glob("*/*.png")):
        path.rename(path.with_stem(f"{SCRIPT}{path.stem[-2:]}"))
    with warnings.catch_warnings(action="ignore"):
        run = Search(folder.parent, folder, TWIGS, trials=6).go(train_rung)
    write_status(run.path, Status(finished=True))
    ensure_cheap_baselines(run)
    write_report(run)
    return load_run(run.path)
