import csv
import shutil
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.search.results.runs import edit, printed, run_of, segfront


@pytest.mark.parametrize("view", ["trials", "pareto", "epochs", "images", "split"])
def test_view_holds_its_file(searched, view):
    table = searched.query(f"FROM {view}")
    assert table.drop_columns("run").to_pylist() == getattr(searched, view).to_pylist()


def test_several_runs_are_told_apart_and_may_differ_in_columns(tmp_path):
    one, two = run_of(tmp_path / "one", {}), run_of(tmp_path / "two", {}, {})
    pq.write_table(one.trials.drop_columns("val_cpr"), one.path / "trials.parquet")
    sql = "SELECT run, count(*) AS n, max(val_cpr) AS cpr FROM trials GROUP BY run ORDER BY run"
    assert printed("query", one.path, two.path, sql) == [
        {"run": str(one.path), "n": 1, "cpr": None},
        {"run": str(two.path), "n": 2, "cpr": 0.5},
    ]


@pytest.mark.parametrize(
    "name",
    ['o\'hara "x"', "run[1]", "run*", "run?", "**", "{a,b}", "head=x", "a\\b", "~", "木 %41"],
)
def test_any_folder_name_reads_that_folder_alone(searched, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    run_of(tmp_path / "run1", {})
    shutil.copytree(searched.path, tmp_path / name)
    rows = printed("query", name, "SELECT head, run FROM trials")
    assert rows == [{"head": head, "run": name} for head in searched.trials["head"].to_pylist()]
    assert printed("front", name) == printed("front", searched.path)


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (FROM trials LIMIT 0) TO 'trials.parquet'",
        "COPY pareto TO 'trials.parquet'; SELECT 1",
        "WITH saved AS (COPY split TO 'trials.parquet') FROM saved",
        "WITH c AS (/* x */ COPY (SELECT 1) TO 'trials.parquet') SELECT 1",
        "EXPLAIN ANALYZE COPY split TO 'trials.parquet'",
        "EXPORT DATABASE '.' (FORMAT parquet)",
        "ATTACH 'new.db'; SELECT 1",
        "FROM read_text('run.yaml')",
        "",
    ],
)
def test_query_that_writes_is_refused(tmp_path, monkeypatch, sql):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    run_of(tmp_path, {})
    monkeypatch.chdir(tmp_path)
    before = contents()
    assert "only reads" in segfront("query", ".", sql, status=2).stderr
    assert contents() == before


@pytest.mark.parametrize(
    "setting", ["enable_external_access = true", "profiling_output = 'trials.json'"]
)
def test_a_query_cannot_change_the_settings(searched, setting):
    assert "locked" in segfront("query", searched.path, f"SET {setting}", status=2).stderr


def test_mistake_in_sql_is_one_message(searched):
    assert (
        "val_iou" in segfront("query", searched.path, "SELECT val_io FROM trials", status=2).stderr
    )


def test_sums_stay_numbers_and_repeated_columns_are_kept(searched):
    sql = "SELECT sum(1) AS n, 0.5 AS n FROM trials"
    assert printed("query", searched.path, sql) == [{"n": 60, "n_": 0.5}]


def test_file_named_like_a_formula_stays_text_in_csv(tmp_path):
    run_of(tmp_path, {})
    edit(tmp_path, "split", lambda rows: [rows[0] | {"name": "=1+1.jpg"}])
    output = segfront("query", tmp_path, "SELECT name, -1 AS n FROM split", "--format", "csv")
    assert list(csv.reader(output.stdout.splitlines())) == [["name", "n"], ["'=1+1.jpg", "-1"]]


def test_a_file_that_is_replaced_during_a_query_is_read_as_it_was(tmp_path, monkeypatch):
    from search.results import query as module

    pq.write_table(pa.table({"trial_id": [1, 2, 3]}), tmp_path / "trials.parquet")
    pq.write_table(pa.table({"trial_id": range(1000)}), tmp_path / "newer")
    opened = module.open_table

    @contextmanager
    def open_then_replace(*arguments):
        with opened(*arguments) as file:
            (tmp_path / "newer").replace(tmp_path / "trials.parquet")
            yield file

    monkeypatch.setattr(module, "open_table", open_then_replace)
    assert module.scan(tmp_path, "FROM trials")["trial_id"].to_pylist() == [1, 2, 3]
