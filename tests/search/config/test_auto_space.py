"""Searches over crops and the derived space: one with real Ray, and the others planned alone."""

import json
import shutil

import pytest
import yaml

from search import UserError, load_run, run
from search.config import auto_space, request
from search.config.request import read_request
from search.config.run_config import fetch_pretrained, prepare
from search.driver.problem import SegmentationProblem
from search.scheduling.proposer import Proposer
from search.scheduling.trials import TrialStore
from search.store import run_folder
from search.terminal import logging_to
from spaces.auto import Hardware
from tests import tiny
from tests.search.driver.in_process import Search
from tests.search.driver.test_session import segfront
from trainables.data.demo import write_demo
from trainables.models import network

TWIGS = """\
extends: demo
head: twig
scale: [0.5, 1]
depth: 3
decoder_width: 0.5
crop: 32
steps: 70
optimizer: muon
"""


def config_of(data, out, **options):
    return prepare(
        run_folder.with_stored_defaults(read_request({"data": data, "out": out, **options}))
    )


def write(folder, text):
    (folder / "space.yaml").write_text(text)
    return folder / "space.yaml"


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    """A default search, but that the hub is out of reach and the machine seems very slow."""

    def unreachable(name):
        raise UserError(f"The pretrained weights of {name} could not be downloaded.")

    folder = tmp_path_factory.mktemp("auto")
    write_demo(folder / "data", 12, 120)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEGFRONT_CACHE", str(folder / "cache"))
        patch.setattr(network, "fetch_weights", unreachable)
        patch.setattr(auto_space, "reference_step_seconds", lambda: 0.6)
        options = ["--data", folder / "data", "--out", folder / "run", "--gpus-per-trial", 0]
        result = segfront("run", *options, "--time", "12m", "--trials", 2)
    assert result.exit_code == 0, result.output
    return folder, result


def test_a_run_prints_and_stores_its_space_and_goes_on_without_pretrained_weights(searched):
    folder, result = searched
    found = load_run(folder / "run")
    assert "Strokes are about" in result.stderr and "small_twig" in result.stderr
    assert "mobilenetv2 could not be downloaded. The search goes on without it." in result.stderr
    assert "pretrained_crops" in found.info["space"]["families"] and found.info["space_reasons"]
    assert found.info["eval_size"] == "native"
    assert set(found.trials["head"].to_pylist()) == {"twig"}
    assert "scale" in result.stdout.splitlines()[0]


def test_only_the_scales_that_trials_asked_for_are_cached(searched):
    folder, _ = searched
    cached = {float(path.name.split("-")[1]) for path in folder.glob("cache/*/rgb-*")}
    assert cached == set(load_run(folder / "run").trials["scale"].to_pylist())


def test_score_on_the_masks_of_predict_gives_the_test_columns(searched, tmp_path):
    found = load_run(searched[0] / "run")
    row = found.pick().row
    hint = segfront("predict", found.path, "--split", "test", "--out", tmp_path).stderr
    assert "To reproduce" in hint
    scores = json.loads(segfront(*hint.splitlines()[-1].split()[1:], "--format", "json").stdout)
    assert row["test_iou"] > 0.3
    for name in found.info["metrics"]:
        assert scores[name] == pytest.approx(row[f"test_{name}"], abs=1e-6)


def test_table_flops_and_the_report_know_the_new_models(searched):
    found = load_run(searched[0] / "run")
    row = found.pick().row
    assert f"| scale {row['scale']:g} |" in segfront("table", found.path).stdout
    keys = [f"--{key.replace('_', '-')}={row[key]}" for key in ("scale", "depth", "decoder_width")]
    counted = segfront("flops", "twig", *keys, "--photo", "120x120", "--format", "json")
    assert json.loads(counted.stdout)["gflops"] == row["gflops"]
    page = (found.path / "report.html").read_text()
    assert f"scale {row['scale']:g}, depth {row['depth']}" in page
    assert "None px" not in page and '"faults":{}' in page


@pytest.mark.parametrize("options", [{}, {"space": "auto", "time": "3h"}])
def test_a_resumed_run_keeps_its_space_on_other_hardware(searched, monkeypatch, options):
    folder, _ = searched
    monkeypatch.setattr(request, "find_hardware", lambda *_: Hardware(64, 8))
    config = config_of(folder / "data", folder / "run", **options)
    assert config.space.as_written() == load_run(folder / "run").info["space"]
    assert config.settings.time == (3 * 3600 if options else 720)
    fresh = config_of(folder / "data", folder / "new", **options)
    assert fresh.space.as_written() != config.space.as_written()


def test_a_run_of_format_1_keeps_its_space_grid_and_thin_width_under_the_new_defaults(tmp_path):
    kept = shutil.copytree(tiny.RUNS / "format-1", tmp_path / "kept")
    before = load_run(kept / "run").info
    after = Search.of(read_request({"data": kept / "data", "out": kept / "run"})).go(rungs=0).info
    for key in ("space", "eval_size", "thin_width", "objectives"):
        assert after[key] == before[key]
    assert after["settings"] == before["settings"] | {"max_latency_ms": None}
    with pytest.raises(UserError, match="holds a different run"):
        run(kept / "data", out=kept / "run", space="auto", quiet=True)


def test_a_higher_scale_is_not_expected_to_train_for_longer(trees, tmp_path):
    problem = SegmentationProblem(config_of(trees, tmp_path, space=write(tmp_path, TWIGS)))
    costs = [problem._price_of({"scale": scale}) for scale in (0.5, 1.0)]
    passes = [problem._passes(None, {"scale": scale}) for scale in (0.5, 1.0)]
    assert costs[1] == pytest.approx(4 * costs[0])
    assert costs[1] * passes[1] == pytest.approx(costs[0] * passes[0])


@pytest.mark.parametrize("sampler", ["pareto", "grid", "tpe", "random"])
def test_every_sampler_keeps_to_the_families_and_uses_them_up(trees, tmp_path, sampler):
    families = "families:\n  a: {depth: [2, 3]}\n  b: {scale: [0.25, 0.5], decoder_width: 1}\n"
    space = write(tmp_path, f"{TWIGS}dice_weight: 0.5\n{families}")
    problem = SegmentationProblem(config_of(trees, tmp_path, space=space, sampler=sampler))
    proposer = Proposer(problem, TrialStore(), seed=0)
    tried = [trial.params for trial in iter(lambda: proposer.add_trial(60), None)]
    expected = [(0.5, s, d) for s in (0.5, 1) for d in (2, 3)] + [(1, 0.25, 3), (1, 0.5, 3)]
    assert sorted((p["decoder_width"], p["scale"], p["depth"]) for p in tried) == expected


def test_missing_weights_stop_a_space_of_the_users_own(trees, tmp_path, monkeypatch):
    def unreachable(name):
        raise UserError("could not be downloaded")

    monkeypatch.setattr(network, "fetch_weights", unreachable)
    with pytest.raises(UserError, match="could not be downloaded"):
        fetch_pretrained(config_of(trees, tmp_path, space="small"))


@pytest.mark.parametrize("command", ["run", "check"])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[0.5, 1]", "[0.001, 1]", "scale of 0.001 leaves no pixels"),
        ("crop: 32", "crop: 36", "Twig of depth 3 needs a crop that is a multiple of 8, not 36"),
        ("crop: 32", "crop: [32, 36]", "No model of the space can train on crops of 36"),
        ("crop: 32", "resolution: 64", "exclude each other"),
    ],
)
def test_a_space_that_cannot_work_is_refused_before_any_training(
    trees, tmp_path, monkeypatch, command, old, new, cause
):
    monkeypatch.chdir(tmp_path)
    result = segfront(command, "--data", trees, "--space", write(tmp_path, TWIGS.replace(old, new)))
    assert result.exit_code == 2 and cause in result.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(("scales", "warns"), [("[0.06, 0.1]", True), ("[0.1, 1]", False)])
def test_run_and_check_warn_of_a_space_that_erases_thin_parts(trees, tmp_path, scales, warns):
    space, said = write(tmp_path, TWIGS.replace("[0.5, 1]", scales)), []
    with logging_to(said.append):
        config_of(trees, tmp_path, space=space)
    checked = segfront("check", trees, "--space", space).stdout
    assert ("erases most thin parts" in " ".join(said)) is warns
    assert ("erases most thin parts" in checked, "No problems" in checked) == (warns, not warns)


def test_the_space_that_check_prints_works_as_a_space_file(trees, tmp_path):
    printed = segfront("check", trees).stdout
    text = printed[printed.index("# The space") : printed.index("No problems")]
    assert yaml.safe_load(text)["families"]["small_twig"]["head"] == "twig"
    copied = config_of(trees, tmp_path, space=write(tmp_path, text)).space
    derived = config_of(trees, tmp_path).space
    assert list(map(copied.complete, copied.grid())) == list(map(derived.complete, derived.grid()))
