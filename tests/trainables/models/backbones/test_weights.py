"""Pretrained weights, from a hub cache that the test fills and a hub on loopback that refuses."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from segmentation_models_pytorch.encoders import encoders, get_encoder

from spaces.catalog.backbones import BACKBONES
from spaces.errors import UserError
from tests.trainables.models.cases import tiny, with_slow_marks
from trainables.models.backbones.weights import weights_file
from trainables.models.build import build_model
from trainables.models.network import fetch_weights


@pytest.fixture
def hub_requests(tmp_path, monkeypatch):
    requests = []

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(403)

        do_GET = do_HEAD

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        server.shutdown()


def cache_entry(cache, name):
    """Where the hub's client would have put a backbone's weights."""
    repository, revision = f"timm/{BACKBONES[name].source}", "0" * 40
    if name.startswith("mit"):
        repository, revision = encoders[name]["pretrained_settings"]["imagenet"].values()
    folder = cache / f"models--{repository.replace('/', '--')}"
    (folder / "snapshots" / revision).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(revision)
    return folder / "snapshots" / revision / "model.safetensors"


@pytest.mark.parametrize(
    "architecture",
    with_slow_marks(
        [tiny("unet", name, 224) for name in BACKBONES if name < "mit_b1" or name > "mit_b5"],
        quick=["unet/mobilenetv3_small", "unet/mobilenetv2", "unet/levit_128s", "unet/mit_b0"],
    ),
)
def test_published_state_dict_loads_unchanged_with_no_request(architecture, hub_requests, tmp_path):
    row = BACKBONES[architecture.backbone]
    original = get_encoder(row.source) if row.family == "mit" else timm.create_model(row.source)
    # Each tensor has a value of its own, so one that was skipped or loaded twice would show.
    state = {
        name: torch.full_like(tensor, 1000 + place)
        for place, (name, tensor) in enumerate(original.state_dict().items())
    }
    save_file(state, cache_entry(tmp_path, architecture.backbone))
    loaded = build_model(architecture, pretrained=True).encoder.state_dict()
    tensors = [tensor for name, tensor in loaded.items() if not name.startswith("projections.")]
    places = [int(tensor.max()) - 1000 for tensor in tensors]
    assert min(places) >= 0
    assert len(set(places)) == len(places)
    published = list(state.values())
    assert all(map(torch.equal, tensors, [published[place] for place in places]))
    assert hub_requests == []


def test_levit_keeps_each_offsets_bias_at_another_resolution(hub_requests, tmp_path):
    state = timm.create_model("levit_128s").state_dict()
    trained = state["stages.0.blocks.0.attn.attention_biases"].normal_().view(-1, 14, 14)
    save_file(state, cache_entry(tmp_path, "levit_128s"))
    model = build_model(tiny("unet", "levit_128s", 256), pretrained=True)
    fitted = model.encoder.stages[0].blocks[0].attn.attention_biases.view(-1, 16, 16)
    assert torch.equal(fitted[:, :14, :14], trained)
    assert torch.equal(fitted[:, 15, :14], trained[:, 13])


@torch.no_grad()
def test_levit_uses_weights_loaded_after_a_prediction():
    first, second = (build_model(tiny("unet", "levit_128s"), False).eval() for _ in range(2))
    for parameter in second.parameters():
        parameter.add_(0.05 * torch.randn_like(parameter))
    images = torch.rand(1, 3, 64, 64)
    first(images)
    first.load_state_dict(second.state_dict())
    assert torch.equal(first(images), second(images))


def test_refusal_by_the_hub_is_reported_as_one(hub_requests):
    with pytest.raises(
        UserError, match=r"timm/resnet18\.a1_in1k.*403 Forbidden.*pretrained: false"
    ):
        fetch_weights("resnet18")


def test_training_from_scratch_asks_the_hub_nothing(hub_requests):
    build_model(tiny("pspnet", "regnety_002"), pretrained=False)
    assert hub_requests == []


def test_damaged_weights_are_named(hub_requests, tmp_path):
    cache_entry(tmp_path, "mobilenetv3_small").write_bytes(b"cut short")
    with pytest.raises(UserError, match=r"model\.safetensors is damaged"):
        fetch_weights("mobilenetv3_small")


@pytest.mark.slow
def test_vit_adapter_gives_the_features_of_the_real_pretrained_model():
    try:
        weights = load_file(weights_file(BACKBONES["vit_b16"]))
    except UserError as error:
        pytest.skip(str(error))
    original = timm.create_model("vit_base_patch16_224", dynamic_img_size=True).eval()
    original.load_state_dict(weights)
    adapter = build_model(tiny("unet", "vit_b16", 256), pretrained=True).encoder.eval()
    images = torch.randn(1, 3, 256, 256)
    with torch.no_grad():
        blocks = original.forward_intermediates(images, [2, 5, 8, 11], intermediates_only=True)
        torch.testing.assert_close(adapter.model(images), blocks)
    assert tuple(adapter.mean) == tuple(adapter.std) == (0.5, 0.5, 0.5)
