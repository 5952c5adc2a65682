from dataclasses import replace

import pytest

from benchmarks import stock
from search.config.request import read_request
from search.config.run_config import prepare
from spaces.candidate import Candidate
from trainables.models.cost.flops import count


@pytest.fixture(scope="module")
def run_config(trees):
    return prepare(read_request({"data": trees}))


@pytest.mark.parametrize("backbone", stock.NETWORKS["backbone"])
def test_the_stock_search_trains_networks_of_our_size(backbone):
    candidate = Candidate("unet", backbone, 96, 0.25)
    theirs = sum(parameter.numel() for parameter in stock.build(candidate).parameters())
    assert theirs == count(candidate.architecture).params


def test_large_photos_get_crops_at_our_scales(run_config):
    assert "scale" not in stock.choices(run_config)
    large = replace(run_config, task=replace(run_config.task, photo_shape=(2000, 3000)))
    assert set(stock.choices(large)["scale"]) == set(run_config.space.choices("scale")) - {None}
    assert "resolution" not in stock.choices(large)


@pytest.mark.parametrize(
    "size", [{"resolution": 64, "epochs": 2}, {"scale": 0.7, "crop": 64, "steps": 2}]
)
def test_a_stock_trial_is_scored_and_counted_as_ours_are(run_config, size):
    candidate = Candidate("unet", "resnet18", decoder_width=0.25, batch_size=4, **size)
    scores = stock.train(candidate, run_config)
    assert set(scores) == set(run_config.objectives)
    ours = count(candidate.architecture, run_config.task.photo_shape).gflops
    assert scores["gflops"] == pytest.approx(ours, rel=0.05)
