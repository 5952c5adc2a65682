import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from spaces.candidate import Architecture
from spaces.catalog.backbones import BACKBONES
from tests.trainables.models.cases import tiny, with_slow_marks
from trainables.models.build import build_model
from trainables.models.cost.flops import count
from trainables.models.meta_device import shapes_only

# GFLOPs at 256, 512 and 1024, from Tables II to IV of the branch paper.
PAPER = {
    ("unet", "resnet34"): (7.85, 31.40, 125.596),
    ("unetplusplus", "resnet34"): (18.45, 73.80, 295.197),
    ("deeplabv3", "resnet34"): (27.351, 109.40, 437.616),
    ("deeplabv3plus", "resnet34"): (7.925, 31.70, 126.801),
    ("fpn", "resnet34"): (6.875, 27.50, 110.005),
    ("pspnet", "resnet34"): (2.359, 9.43, 37.735),
    ("manet", "resnet34"): (8.355, 33.42, 133.689),
    ("unet", "resnet50"): (10.707, 42.83, 171.310),
    ("unet", "mobilenetv2"): (3.396, 13.58, 54.339),
    ("unet", "densenet121"): (8.489, 33.96, 135.825),
}
SLOW_512, SLOW_1024 = (pytest.param(side, marks=pytest.mark.slow) for side in (512, 1024))


@pytest.mark.parametrize("resolution", [256, SLOW_512, SLOW_1024])
@pytest.mark.parametrize(("head", "backbone"), PAPER)
def test_cnn_rows_match_the_branch_paper(head, backbone, resolution):
    published = PAPER[head, backbone][[256, 512, 1024].index(resolution)]
    assert count(Architecture(head, backbone, resolution)).gflops == pytest.approx(published, 0.01)


@pytest.mark.parametrize("resolution", [pytest.param(256, marks=pytest.mark.slow), SLOW_512, 1024])
@pytest.mark.parametrize(
    "pair",
    with_slow_marks(
        [Architecture("unet", name) for name in BACKBONES] + [Architecture("un1")],
        quick=["unet/vit_b16", "unet/mit_b0", "unet/levit_128s", "un1/none"],
    ),
)
def test_count_matches_torchs_own_counter(pair, resolution):
    architecture = replace(pair, resolution=resolution)
    with shapes_only():
        model = build_model(architecture, pretrained=False).eval()
    with FlopCounterMode(display=False) as counter:
        logits = model(torch.zeros(1, 3, resolution, resolution, device="meta"))
    assert logits.shape == (1, 1, resolution, resolution)
    assert count(architecture).gflops == pytest.approx(counter.get_total_flops() / 2e9, rel=0.02)


@pytest.mark.parametrize("architecture", [tiny("unet", "resnet18"), tiny("pspnet", "vit_b16", 256)])
def test_activations_are_what_one_more_image_adds_to_a_real_step(architecture):
    model = build_model(architecture, pretrained=False)

    def kept_mb(batch):
        kept = set()
        keep = lambda tensor: kept.add(tensor.untyped_storage())  # noqa: E731
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda _: None):
            model(torch.rand(batch, 3, architecture.resolution, architecture.resolution))
        return sum(storage.nbytes() for storage in kept) / 1e6

    assert count(architecture).activation_mb == pytest.approx(kept_mb(2) - kept_mb(1), rel=0.1)


def test_narrower_decoder_costs_less():
    narrow = tiny("fpn", "mobilenetv3_small")
    assert count(narrow).gflops < count(replace(narrow, decoder_width=0.5)).gflops


def test_counting_leaves_the_random_generator_alone():
    state = torch.get_rng_state()
    count(tiny("unet", "mobilenetv3_small", 96))
    assert torch.equal(state, torch.get_rng_state())


def test_cached_count_and_an_index_load_no_torch():
    architecture = tiny("un2")
    script = (
        "import sys; from trainables.models.cost.flops import *\n"
        f"print(count({architecture}), count(Architecture('ndi', resolution=100)).gflops)\n"
        "assert 'torch' not in sys.modules"
    )
    cost = count(architecture)
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == f"{cost} {9 * 100**2 / 1e9}"


def test_damaged_cache_entry_is_counted_again(tmp_path, monkeypatch):
    monkeypatch.setenv("SEGFRONT_CACHE", str(tmp_path))
    cost = count(tiny("un1"))
    (entry,) = tmp_path.glob("flops/*")
    entry.write_text('{"gflops": 1')
    assert count(tiny("un1")) == cost
