"""From annotations and deep photos to a model, its report and its scores."""

import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner

from search import load_model, run
from search.cli.main import main
from tests import tiny
from tests.trainables.data.forms import labelme_document, scenes, shape, write_json
from tests.trainables.data.sets import save


def test_a_run_stores_how_its_data_was_read_for_predict_score_and_the_report(tmp_path):
    for index, scene in enumerate(scenes(0, 8)):
        photo = (scene.photo[..., 0] // 4 + 190 * scene.mask).astype(np.uint16) * 16
        save(tmp_path / f"data/s{index}.png", photo)
        shapes = [shape([bar[:2], bar[2:]], "line", "Cable") for bar in scene.bars]
        shapes.append(shape([[25, 25], [29, 29]], "rectangle", "tower"))
        write_json(tmp_path / f"data/s{index}.json", labelme_document(scene, shapes))
    space = tiny.write_space(tmp_path, head="unet", pretrained="false")
    options = {"foreground": "cable", "line_width": 3, "trials": 1, "objective": "iou"}
    result = run(tmp_path / "data", space=space, out=tmp_path / "run", quiet=True, **options)

    assert load_model(result, 0).card.intensity == {"integer": (0, 4095)}
    page = (result.path / "report.html").read_text()
    assert "data:image/jpeg" in page and "edited after" not in page
    arguments = ["predict", result.path, "--split", "test", "--out", tmp_path / "out"]
    said = CliRunner().invoke(main, list(map(str, arguments))).stderr
    assert "To reproduce trial 0's test_* figures" in said
    command = shlex.split(said.splitlines()[-1])
    scores = json.loads(CliRunner().invoke(main, [*command[1:], "--format=json"]).stdout)
    assert scores["iou"] == pytest.approx(result.trials["test_iou"][0].as_py())
