"""`segfront flops` and `models`."""

import json

import pytest
from click.testing import CliRunner

from search.cli.main import main
from tests.trainables.models.cases import listed_pairs


def segfront(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


def record(*arguments):
    result = segfront(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_flops_takes_the_papers_spellings():
    cost = record("flops", "U-Net++", "ResNet34", "--resolution", 256)
    assert cost["gflops"] == pytest.approx(18.45, rel=0.01)
    assert cost["params"] == 26_078_609


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["flops", "unet"], "needs a backbone"),
        (["flops", "unet", "resnet43"], "Did you mean 'resnet34'"),
        (["flops", "fpn", "resnet18", "--resolution", 100], "multiple of 32"),
    ],
)
def test_mistake_gets_one_message(arguments, message):
    result = segfront(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_models_lists_the_tested_pairs_and_a_reason_for_the_others():
    rows = record("models")
    working = [(row["head"], row["backbone"]) for row in rows if row["works"]]
    assert working == [(pair.head, pair.backbone) for pair in listed_pairs()]
    assert ["dilated" in row["reason"] for row in rows if not row["works"]] == [True] * 4
