"""The replay benchmark, and what it must show of the sampler and halving."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import synthetic_tables
from benchmarks.other_samplers import Curves
from benchmarks.replay import command, cost_to, replay
from benchmarks.table import read_table

CURVES = Path(synthetic_tables.__file__).parent / "curve_tables"
KEYS = ["head", "backbone", "resolution", "learning_rate"]


def median_cost(table, name, target, seeds, steps_per_epoch=1):
    traces = [replay(table, name, seed, 300, steps_per_epoch) for seed in range(seeds)]
    return np.median([cost_to(trace, target) for trace in traces])


def test_share_of_the_hypervolume_matches_a_hand_calculation(tmp_path):
    (tmp_path / "t.csv").write_text("k,loss,cost\na,3,1\nb,2,10\nc,1,100\n")
    table = read_table(tmp_path / "t.csv", ["k"], [], ["loss"], "cost")
    whole = 0.1 * 1.1 + 0.5 * 0.6 + 0.5 * 0.1
    assert table.share([table.find({"k": "b"})]) == pytest.approx(0.6 * 0.6 / whole)


def test_sampler_needs_a_fraction_of_random_search(tmp_path):
    (tmp_path / "t.csv").write_text(
        CliRunner().invoke(synthetic_tables.command, ["models", "50"]).output
    )
    table = read_table(tmp_path / "t.csv", ["k0", "k1", "k2", "k3"], ["q0", "q1", "q2"], [], "cost")
    assert median_cost(table, "pareto", 0.95, 3) < median_cost(table, "random", 0.95, 21) / 3


@pytest.mark.parametrize(("name", "steps"), [("cherry", 12), ("marble", 18)])
def test_halving_keeps_the_slow_starters_of_real_curves(name, steps):
    columns = ["iou", "ts_iou", "cpr"], [], "gflops", "epoch", "seconds", "swept_iou"
    table = read_table(CURVES / f"{name}.csv", KEYS, *columns)
    assert median_cost(table, "halving", 0.99, 3, steps) < len(table.rows)


def test_command_prints_each_sampler_and_draws_the_plot(tmp_path):
    options = f"--keys {','.join(KEYS)} --maximize iou --cost gflops --epoch epoch --seeds 1"
    options += " --samplers pareto,tpe,random --trials 30"
    arguments = [str(CURVES / "cherry.csv"), *options.split(), "--plot", str(tmp_path / "p.png")]
    result = CliRunner().invoke(command, arguments)
    assert [line.split()[0] for line in result.output.splitlines()[2:]] == [
        "pareto",
        "tpe",
        "random",
    ]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_command_names_a_missing_column():
    options = ["--keys", "head", "--maximize", "dice", "--cost", "gflops"]
    result = CliRunner().invoke(command, [str(CURVES / "cherry.csv"), *options])
    assert result.exit_code == 2 and "no column dice" in result.output


def test_other_libraries_pay_for_an_epoch_once_and_see_early_scores_unclipped(tmp_path):
    lines = "k,epoch,score,cost,seconds\na,1,0,1,2\na,2,5,1,3\nb,1,1,9,4\nb,2,6,9,4\n"
    (tmp_path / "t.csv").write_text(lines)
    table = read_table(tmp_path / "t.csv", ["k"], ["score"], [], "cost", "epoch", "seconds")
    curves, row = Curves(table), table.find({"k": "a"})
    paid = [curves.train(row, epoch) for epoch in (1, 1, 2, 2)]
    assert paid == [(2, None), (0, None), (3, row), (0, None)]
    assert [curves.losses(row, epoch) for epoch in (1, 2)] == [[5, -1], [0, -1]]
