"""The architectures that the model tests go through."""

import pytest

from spaces.candidate import NO_BACKBONE, Architecture
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.compatibility import why_not
from spaces.catalog.heads import HEADS


def tiny(head, backbone=NO_BACKBONE, resolution=64):
    return Architecture(head, backbone, resolution, decoder_width=0.125)


def listed_pairs():
    """Every pair that `segfront models` lists as working."""
    pairs = (tiny(head, backbone) for head in HEADS for backbone in (NO_BACKBONE, *BACKBONES))
    return [pair for pair in pairs if why_not(pair, batch_size=2) is None]


def with_slow_marks(architectures, quick):
    """As parameters. All are slow but those that `quick` names as head/backbone."""
    named = {f"{each.head}/{each.backbone}": each for each in architectures}
    assert set(quick) <= set(named)
    return [
        pytest.param(each, id=name, marks=() if name in quick else pytest.mark.slow)
        for name, each in named.items()
    ]
