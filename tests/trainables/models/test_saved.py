import random

import pytest
import torch
from safetensors.torch import save_file

from spaces.candidate import Architecture
from spaces.errors import UserError
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, load_saved, save_model

TINY = Architecture("unet", "mobilenetv3_small", 64, 0.25)


def test_a_saved_model_comes_back_with_its_card_and_its_outputs(tmp_path):
    model = build_model(TINY, pretrained=False).to(memory_format=torch.channels_last)
    images = torch.rand(2, 3, 64, 64)
    model(images)  # Moves the BatchNorm statistics off their defaults.
    card = ModelCard(TINY, 7, recall_curve=[1.0, 0.25], thin_width=11)
    save_model(tmp_path / "7.safetensors", model.state_dict(), card)
    loaded, loaded_card = load_saved(tmp_path / "7.safetensors")
    assert loaded_card == card
    torch.testing.assert_close(loaded(images), model.eval()(images))


def test_a_pickle_in_place_of_a_model_is_refused_and_not_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(Trap(), tmp_path / "0.safetensors")
    with pytest.raises(UserError, match="not a model that segfront saved"):
        load_saved(tmp_path / "0.safetensors")
    assert not (tmp_path / "ran").exists()


def test_weights_without_a_card_are_refused(tmp_path):
    save_file({"weight": torch.ones(1)}, tmp_path / "0.safetensors")
    with pytest.raises(UserError, match="not a model that segfront saved"):
        load_saved(tmp_path / "0.safetensors")


def test_weights_that_do_not_fit_are_refused_not_partly_loaded(tmp_path):
    save_model(tmp_path / "0.safetensors", {"mean": torch.ones(1, 3, 1, 1)}, ModelCard(TINY, 0))
    with pytest.raises(UserError, match="do not fit unet"):
        load_saved(tmp_path / "0.safetensors")


@pytest.mark.parametrize("backbone", ["my_net", "hf-hub:someone/model"])
def test_a_backbone_that_is_not_here_is_named_and_not_fetched(tmp_path, backbone):
    save_model(tmp_path / "0.safetensors", {}, ModelCard(Architecture("unet", backbone), 0))
    with pytest.raises(UserError, match=f"(?s){backbone}.*--plugin"):
        load_saved(tmp_path / "0.safetensors")


def test_any_changed_byte_of_a_model_is_noticed(tmp_path):
    path, index = tmp_path / "0.safetensors", Architecture("twig", scale=1.0, decoder_width=0.25)
    save_model(path, build_model(index, pretrained=False).state_dict(), ModelCard(index, 0))
    whole, rng = path.read_bytes(), random.Random(0)
    damaged = [whole[:-400] + bytes(400), whole[:-1], whole.replace(b": 0.5", b": 0.4", 1)]
    for place in rng.sample(range(len(whole)), 50):
        damaged.append(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(UserError, match="damaged"):
            load_saved(path)
