"""Each file of a run folder as a failed copy leaves it, and files that are the user's own."""

import shutil

import pytest

from search.results.folder import load_run
from spaces.errors import UserError
from tests.search.driver.in_process import SIX, Search
from tests.search.results.runs import segfront

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
DAMAGE = {
    "missing": lambda content: None,
    "empty": lambda content: b"",
    "cut off": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "zeroed tail": lambda content: content[: len(content) // 2].ljust(len(content), b"\0"),
}


@pytest.fixture(scope="module")
def original(trees, tmp_path_factory):
    """With a completed trial, and one with a checkpoint."""
    folder = tmp_path_factory.mktemp("original")
    search = Search(folder, trees, SIX, trials=6)
    while not all(any(folder.glob(f"run/{name}/*")) for name in ("models", "checkpoints")):
        search.go(rungs=1)
    (folder / "run" / "status.json").write_text('{"seconds": 12.5, "finished": false}')
    return folder


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original / "run", tmp_path / "run")


def damage(folder, pattern, kind):
    path = min(folder.glob(pattern))
    content = DAMAGE[kind](path.read_bytes())
    path.unlink() if content is None else path.write_bytes(content)
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(trees, original, folder):
    before = contents(folder)
    options = ["--data", trees, "--space", original / "space.yaml", "--trials", 6, "--out", folder]
    message = segfront("run", *options, status=2).stderr
    assert contents(folder) == before
    return message


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        (pattern, kind)
        for pattern in ("study.db", "run.yaml", "models/*", "checkpoints/*")
        for kind in DAMAGE
        if kind != "missing" or "*" not in pattern
    ],
)
def test_damage_to_what_cannot_be_derived_is_refused(trees, original, run, pattern, kind):
    assert damage(run, pattern, kind).name in refusal(trees, original, run)


def test_a_description_that_is_cut_after_any_line_is_refused(run):
    lines = (run / "run.yaml").read_text().splitlines(keepends=True)
    for count in range(len(lines)):
        (run / "run.yaml").write_text("".join(lines[:count]))
        with pytest.raises(UserError, match="damaged"):
            load_run(run)


def test_a_study_that_is_older_than_the_results_is_refused(trees, original, run):
    older = (run / "study.db").read_bytes()
    Search(run.parent, trees, SIX, trials=6).go()
    (run / "study.db").write_bytes(older)
    assert "older than the results" in refusal(trees, original, run)


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_tables_are_named_and_then_written_anew(trees, original, run, kind):
    damage(run, "status.json", kind)
    assert "interrupted" in segfront("status", run).stdout
    for name in ("images", "trials"):
        damage(run, f"{name}.parquet", kind)
        for command in (["query", run, f"FROM {name}"], ["front", run]):
            assert f"{name}.parquet is missing or damaged" in segfront(*command, status=2).stderr
    resumed, whole = (
        Search(run.parent, trees, SIX, trials=6).go(rungs=0),
        load_run(original / "run"),
    )
    assert (resumed.trials, resumed.images) == (whole.trials, whole.images)


def test_zeros_inside_a_table_never_become_scores(run):
    path, expected = run / "images.parquet", load_run(run).images
    whole, refused = path.read_bytes(), 0
    for start in range(4, len(whole) // 4, 5):
        path.write_bytes(whole[:start] + bytes(4) + whole[start + 4 :])
        try:
            assert load_run(run).images == expected
        except UserError:
            refused += 1
    assert refused


@pytest.mark.parametrize("name", ["status.json", "run.log", "checkpoints/epoch_3.pt"])
def test_a_folder_with_the_users_own_files_is_left_alone(trees, original, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    assert "would overwrite" in refusal(trees, original, tmp_path)


def test_files_that_the_user_adds_to_a_run_stay(trees, run):
    mine = [run / name for name in ("checkpoints/a.pt", "models/best.safetensors", ".a.partial")]
    for path in mine:
        path.write_text("mine")
    Search(run.parent, trees, SIX, trials=6, keep_models="front").go()
    assert [path.read_text() for path in mine] == ["mine"] * 3
