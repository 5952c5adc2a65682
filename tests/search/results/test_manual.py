"""Every example of docs/results.md runs."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from benchmarks.synthetic_run import add_pictures, write_run
from spaces.candidate import Architecture
from tests.search.results.runs import printed, segfront

MANUAL = (Path(__file__).parents[3] / "docs" / "results.md").read_text("utf-8")


def examples(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def runs(searched, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("trees", "vines"):
        shutil.copytree(searched.path, tmp_path / "runs" / name)


@pytest.mark.parametrize("sql", examples("sql"))
def test_query_returns_rows(searched, sql):
    assert printed("query", searched.path, sql)


@pytest.mark.parametrize("line", "".join(examples("sh")).splitlines())
def test_command_prints_a_result(runs, line):
    assert segfront(*shlex.split(line)[1:]).stdout.strip()


def test_python_example_predicts_a_mask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    add_pictures(write_run(Path("runs/trees"), pairs=5), 32, Architecture("exg", resolution=32))
    names = {}
    exec(*examples("python"), names)
    assert names["mask"].shape == (32, 32)


def test_schema_names_every_view_with_columns_that_it_has(searched):
    views = re.findall(r"^\| `(trials|epochs|images|split)` \|.*\|(.*)\|$", MANUAL, re.MULTILINE)
    assert len(views) == 4
    for view, text in views:
        named = {name.replace("<metric>", "iou") for name in re.findall("`(.*?)`", text)}
        assert named <= set(getattr(searched, view).column_names)
