import pickle
import shutil

import numpy as np
import pytest

from benchmarks.synthetic_run import add_pictures
from search.results.folder import load_run
from search.results.formats import FORMAT_VERSION
from search.results.models import load_model
from spaces.candidate import Architecture
from spaces.errors import UserError
from tests.search.results.runs import edit_info, run_of


def test_folder_above_the_runs_points_to_them(tmp_path):
    run_of(tmp_path / "trees", {})
    with pytest.raises(UserError, match=r"no run\.yaml\. Runs in it: .*trees"):
        load_run(tmp_path)
    with pytest.raises(UserError, match="no such folder"):
        load_run(tmp_path / "tres")


def test_newer_format_asks_for_an_upgrade(tmp_path):
    run_of(tmp_path, {})
    edit_info(tmp_path, format_version=FORMAT_VERSION + 1)
    with pytest.raises(UserError, match="Upgrade segfront"):
        load_run(tmp_path)


def test_half_copied_table_is_named(tmp_path):
    run_of(tmp_path, {})
    path = tmp_path / "trials.parquet"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match=r"trials\.parquet is missing or damaged"):
        load_run(tmp_path).front()


@pytest.mark.parametrize(
    ("trial", "cause"),
    [(1, "not on the front"), (2, "status is stopped"), (3, "is missing"), (9, "no such trial")],
)
def test_trial_without_weights_says_why(tmp_path, trial, cause):
    run = run_of(tmp_path, {}, {"gflops": 2.0}, {"status": "stopped"}, {})
    run.model_path(3).unlink()
    with pytest.raises(UserError, match=rf"{cause}.*Trials with weights: 0\."):
        run.model_path(trial)


def test_pickled_objects_in_a_run_are_never_built(tmp_path):
    run = run_of(tmp_path, {})
    made = tmp_path / "made"

    class Touch:
        def __reduce__(self):
            return made.touch, ()

    run.model_path(0).write_bytes(pickle.dumps(Touch()))
    with pytest.raises(UserError, match="damaged"):
        load_model(run)
    (tmp_path / "run.yaml").write_text(f"!!python/object/apply:os.mkdir ['{made}']")
    with pytest.raises(UserError, match="damaged"):
        load_run(tmp_path)
    assert not made.exists()


def test_run_moved_without_its_data_loads_its_pick(tmp_path):
    run = run_of(tmp_path / "old", {}, {"gflops": 2.0, "val_iou": 0.6}, pairs=5)
    add_pictures(run.path, 32, Architecture("exg", resolution=32))
    shutil.rmtree(run.path / "data")
    model = load_model(run.path.rename(tmp_path / "new"))
    photo = np.full((64, 96, 3), 100, np.uint8)
    photo[:32, :, 1] = 200
    assert model.card.trial_id == 1
    assert (model.mask(photo) > 0).mean(axis=1)[[10, 50]].tolist() == [1, 0]
