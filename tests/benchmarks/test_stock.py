import pytest

from benchmarks import side_by_side, stock
from spaces.candidate import Candidate
from spaces.space_file import load_space
from trainables.models.cost.flops import count

SPACE = load_space(side_by_side.SPACE, lambda: "small")


@pytest.mark.parametrize("backbone", SPACE.choices("backbone"))
def test_the_rival_trains_networks_of_our_size(backbone):
    candidate = Candidate("unet", backbone, 96, 0.25)
    theirs = sum(parameter.numel() for parameter in stock.build(candidate).parameters())
    assert theirs == count(candidate.architecture).params
