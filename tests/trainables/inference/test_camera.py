from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from spaces.candidate import Architecture
from spaces.errors import UserError
from trainables.data.demo import draw_tree
from trainables.inference.camera import with_photo_shape, zoom_notice
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard, save_model

TWIG = Architecture("twig", scale=0.25, depth=2, decoder_width=0.25)
SQUARE = Architecture("exg", resolution=64)


def model(folder, architecture=TWIG, photo_shape=(4032, 3024)):
    card = ModelCard(architecture, 0, photo_shape=photo_shape)
    save_model(folder / "0.safetensors", build_model(architecture, False).state_dict(), card)
    return Predictor.load(folder / "0.safetensors")


def test_with_a_zoom_the_network_sees_a_small_photo_as_it_saw_the_large_one(tmp_path):
    small = draw_tree(64, np.random.default_rng(0))[0]
    large, plain = small.repeat(2, 0).repeat(2, 1), model(tmp_path)
    zoomed = plain.tuned(zoom=2)
    np.testing.assert_allclose(zoomed.logits(small), plain.logits(large, (64, 64)), atol=2e-3)
    assert plain.tuned(zoom=2, scales=[1, 1.5]).sizes == (0.5, 0.75)


@pytest.mark.parametrize(
    ("architecture", "zoom", "message"),
    [
        (TWIG, 17, "up to 16"),
        (TWIG, 0, "above 0"),
        (TWIG, float("nan"), "above 0"),
        (SQUARE, 2, "would change nothing"),
    ],
)
def test_a_zoom_that_cannot_work_is_refused(tmp_path, architecture, zoom, message):
    with pytest.raises(UserError, match=message):
        model(tmp_path, architecture).tuned(zoom=zoom)


def test_only_photos_of_quite_another_size_get_a_notice(tmp_path):
    plain, video = model(tmp_path), [(1080, 1920)]
    assert "3024x4032, and these are 1920x1080" in zoom_notice(plain, video)
    assert "--zoom 2.1." in zoom_notice(plain, video)
    assert "--zoom 0.5." in zoom_notice(plain, [(6048, 8064)])
    assert zoom_notice(plain, [(3024, 4032), (2160, 3840), (10, 10)]) is None
    assert zoom_notice(plain.tuned(zoom=1), video) is None
    assert zoom_notice(model(tmp_path, SQUARE), video) is None


def test_a_model_without_the_size_gets_it_from_its_photos_while_they_exist(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    photos = [tmp_path / name for name in ("a.png", "b.jpg", "c.tif")]
    for photo, width in zip(photos, (20, 30, 40), strict=True):
        Image.new("RGB", (width, 10)).save(photo, exif=exif)
    known = model(tmp_path)
    old = replace(known, card=replace(known.card, photo_shape=None))
    assert with_photo_shape(old, photos).card.photo_shape == (30, 10)
    assert with_photo_shape(old, photos[2:]).card.photo_shape == (40, 10)
    assert with_photo_shape(known, photos).card.photo_shape == (4032, 3024)
    photos[0].unlink()
    assert with_photo_shape(old, photos).card.photo_shape is None
