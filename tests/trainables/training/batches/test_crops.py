from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from benchmarks.tasks import task_of
from tests import tiny
from tests.trainables.training.test_rung import in_pieces, whole
from trainables.data.demo import write_demo
from trainables.inference.predictor import Predictor
from trainables.losses.terms import tubed_skeleton
from trainables.metrics.scoring import score
from trainables.training.batches.crops import Crops
from trainables.training.rung import CPU, train_rung
from trainables.training.work import Rung

SHAPES = [(200, 150), (90, 260), (12, 20), (150, 200), (33, 47)] * 2
TRAIN = np.arange(len(SHAPES))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Red tells a pixel's class, and green and blue its place. The masks have an ignored band."""
    folder = tmp_path_factory.mktemp("mixed")
    for index, shape in enumerate(SHAPES):
        mask = np.zeros(shape, np.uint8)
        mask[:2] = 255
        mask[shape[0] * 2 // 3 :, 3 + index : 5 + index][:6] = 1
        red = np.select([mask == 1, mask == 255], [250, 130], index)
        photo = np.dstack([red, *np.indices(shape).clip(max=255)]).astype(np.uint8)
        for name, pixels in (("images", photo), ("masks", mask)):
            (folder / name).mkdir(exist_ok=True)
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    return task_of(folder, [1.0], data_options={"foreground": 1, "ignore": 255})


@pytest.fixture(scope="module")
def task(trees):
    return tiny.task(trees)


def crops_of(task, count=300, plain=False, seed=0, train=TRAIN, **keys):
    crops = Crops(task, tiny.twig(scale=1.0, batch_size=count, **keys), CPU)
    return crops.stream(train, 1, np.random.default_rng(seed), plain)(0, slice(None))


@pytest.fixture
def true_colours(monkeypatch):
    monkeypatch.setattr("trainables.training.batches.base.color_jitter", lambda images, _: images)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("keys", [{"rotate": True}, {"rotate": False, "multi_scale": True}])
def test_truth_and_ignored_pixels_move_with_photos_of_any_size(mixed, true_colours, seed, keys):
    batch = crops_of(mixed, seed=seed, topology_loss="skeleton_recall", **keys)
    assert batch.images.shape == (300, 3, 32, 32)
    painted = (250 * batch.target * batch.valid + 130 * (1 - batch.valid)) / 255
    # Bicubic overshoots a little, which the masks' bytes cannot hold.
    assert (batch.images[:, :1] - painted).abs().max() < 0.15
    assert (batch.target == 1).any() and (batch.valid == 0).any()
    assert batch.skeleton.any()
    for target, skeleton in zip(batch.target[:, 0], batch.skeleton[:, 0], strict=True):
        assert np.array_equal(skeleton, tubed_skeleton(target.numpy() > 0.5))


@pytest.mark.parametrize("rotate", [False, True])
def test_most_augmented_crops_keep_the_photos_own_pixels(mixed, true_colours, rotate):
    places = (255 * crops_of(mixed, 600, train=np.array([0]), rotate=rotate).images[:, 1:]).round()
    steps = [places.diff(dim=dim).abs().sum(dim=1).flatten(1) for dim in (2, 3)]
    assert 0.63 < (torch.cat(steps, dim=1) == 1).all(dim=1).float().mean() < 0.77


def test_a_tilted_stroke_has_no_stairs(mixed):
    target = crops_of(mixed, train=np.array([0])).target
    assert ((target > 0.2) & (target < 0.8)).any()


def test_a_plain_crop_is_a_window_of_its_photo_and_reaches_every_edge(mixed):
    images = (255 * crops_of(mixed, plain=True, train=np.array([0])).images).round()
    rows, columns = images[:, 1], images[:, 2]
    assert (rows.diff(dim=1) == 1).all() and (columns.diff(dim=2) == 1).all()
    assert [rows.min(), rows.max(), columns.min(), columns.max()] == [0, 199, 0, 149]


def test_a_third_of_the_crops_are_placed_on_sparse_foreground(mixed):
    target = crops_of(mixed, count=900, train=np.array([0, 3])).target
    assert 0.3 < target.flatten(1).any(dim=1).float().mean() < 0.48


@pytest.mark.parametrize("has_up", [True, False])
def test_crops_stay_upright_where_the_scene_has_an_up(mixed, has_up):
    rows = crops_of(replace(mixed, has_up=has_up), train=np.array([0])).images[:, 1:2]
    grows = rows[:, 0, -1].mean(dim=1) - rows[:, 0, 0].mean(dim=1) > 0.03
    assert grows.float().mean() > 0.9 if has_up else grows.float().mean() < 0.4


def test_a_crop_larger_than_every_photo_shrinks_to_them(mixed):
    assert crops_of(mixed, 2, crop=512, rotate=False).images.shape[2:] == (200, 264)
    assert crops_of(mixed, 2, crop=512, rotate=True).images.shape[2:] == (264, 264)


def test_an_epoch_of_crops_covers_the_pixels_of_the_training_photos(task):
    candidate = tiny.twig(steps=None, epochs=3, crop=24)
    assert task.total_steps(candidate) == 3 * (12 * 9 // 4)


@pytest.mark.parametrize("topology", ["skeleton_recall", "cl_dice"])
def test_stopping_at_any_step_and_continuing_gives_the_same_weights(task, tmp_path, topology):
    candidate = tiny.twig(steps=35, topology_loss=topology)
    train_rung(task, whole(candidate, tmp_path / "straight"))
    _, curve, model, pieces = in_pieces(task, candidate, tmp_path, [2] * 40, seconds=0)
    assert (pieces, len(curve)) == (35, 2)
    torch.testing.assert_close(load_file(model), load_file(tmp_path / "straight"), rtol=0, atol=0)


def test_twig_learns_the_trees_and_its_scores_are_those_of_its_masks(task, trees, tmp_path):
    final = train_rung(task, whole(tiny.twig(steps=200), tmp_path / "model")).final
    assert final.columns["val_iou"] > 0.6
    model, photos = Predictor.load(tmp_path / "model"), sorted(trees.glob("images/*"))
    for index, stored in zip(task.test, final.image_scores["test"], strict=True):
        scores = score(task.truth(index), model.mask(photos[index]), task.metrics)
        assert list(scores.values()) == pytest.approx(stored.tolist(), abs=1e-6)


@pytest.mark.parametrize("own_grid", [False, True])
def test_photos_of_mixed_sizes_train_and_are_scored_in_folds(mixed, tmp_path, own_grid):
    fold = mixed.folds[0]
    task = replace(mixed, folds=(fold, replace(fold, val=fold.train[:2])), own_grid=own_grid)
    outcome = train_rung(task, whole(tiny.twig(scale=1.0, steps=4), tmp_path / "model"))
    assert len(outcome.final.image_scores["val"]) == len(fold.val) + 2
    assert np.isfinite(outcome.final.columns["val_iou_std"])


def test_a_rung_scores_a_fixed_part_and_the_end_scores_all(task, tmp_path, monkeypatch):
    monkeypatch.setattr("trainables.training.work.SUBSET_PIXELS", 1)
    scored, val, real = [], task.folds[0].val, type(task).truth
    monkeypatch.setattr(type(task), "truth", lambda *a: scored.append(a[1]) or real(*a))
    for candidate in (tiny.twig(), tiny.candidate()):
        train_rung(task, Rung(0, candidate, 1, None, tmp_path / "first"))
        assert sorted(scored) == val[[0, 2]].tolist()
        final = train_rung(task, Rung(0, candidate, 2, tmp_path / "first", tmp_path / "end")).final
        assert len(final.image_scores["val"]) == len(val) == 4
        scored.clear()


def test_empty_masks_get_no_aimed_crops_and_stay_out_of_a_rungs_part(tmp_path, monkeypatch):
    write_demo(tmp_path, 20, 48)
    for path in sorted(tmp_path.glob("masks/*"))[::2]:
        Image.new("L", (48, 48)).save(path)
    task, photos = task_of(tmp_path, [1.0]), np.arange(20)
    assert len(task.validation_subset(photos)) == 20
    monkeypatch.setattr("trainables.training.work.SUBSET_PIXELS", 1)
    assert task.validation_subset(photos).tolist() == [1, 5, 9, 13, 17]
    assert not crops_of(task, train=photos[::2]).target.any()
    found = crops_of(task, train=np.array([0, 1, *photos[2::2]])).target.flatten(1).any(dim=1)
    assert 0.3 < found.float().mean() < 0.5
