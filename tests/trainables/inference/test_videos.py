import tracemalloc
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from benchmarks.clips import camera_move, write_video
from spaces.candidate import Architecture
from spaces.errors import UserError
from trainables.data.demo import draw_tree
from trainables.data.photos.video import Frame, open_video, video_writer
from trainables.inference.predictor import Predictor
from trainables.inference.smoothing import Smoother
from trainables.models.build import build_model
from trainables.models.saved import ModelCard
from trainables.predict import predict_folder

PHOTO, MASK = draw_tree(256, np.random.default_rng(0))
INDEX = Architecture("exg", resolution=64)
MODEL = Predictor(build_model(INDEX, False), ModelCard(INDEX, 0), 0.5, (64,))


def filmed(path, frames=6, **options):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, camera_move(PHOTO.shape, (96, 64), frames).filmed(PHOTO), **options)


def frames_of(path):
    with open_video(path) as video:
        return list(video.frames())


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def iou(masks, truths):
    return np.logical_and(masks, truths).sum() / np.logical_or(masks, truths).sum()


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".avi", ".mts"])
def test_each_frame_gets_its_mask_and_is_tinted_by_it_in_the_overlay(tmp_path, suffix):
    path, out = filmed(tmp_path / "in" / f"a.1{suffix}"), tmp_path / "out"
    written = predict_folder(MODEL, tmp_path / "in", out, probabilities=True).videos[path]
    assert (written.frames, written.overlay) == (6, out / "overlays" / "a.1.mp4")
    assert sorted((out / "a.1").iterdir()) == written.masks
    assert len(list((out / "probabilities" / "a.1").iterdir())) == 6
    for frame, name, shown in zip(
        frames_of(path), written.masks, frames_of(written.overlay), strict=True
    ):
        mask = MODEL.mask(frame.pixels)
        assert np.array_equal(Image.open(name), 255 * mask)
        change = abs(shown.pixels - frame.pixels.astype(float)).mean(axis=2)
        assert change[mask].mean() > 2 * change[~mask].mean()
        assert shown.seconds == pytest.approx(frame.seconds, abs=1e-3)


def test_a_phones_video_is_turned_upright(tmp_path):
    stored, turned = (frames_of(filmed(tmp_path / f"{n}.mp4", rotation=n))[0] for n in (0, 90))
    assert np.array_equal(turned.pixels, np.rot90(stored.pixels))


def test_written_frames_keep_their_colours_and_times_at_any_size(tmp_path):
    times, colour = [0, 0.01, 0.5], (40, 200, 60)
    with video_writer(tmp_path / "a.mp4", Fraction(30)) as write:
        for seconds, shape in zip(times, [(33, 51), (33, 51), (20, 20)], strict=True):
            write(Frame(np.full((*shape, 3), colour, np.uint8), seconds))
    frames = frames_of(tmp_path / "a.mp4")
    assert [frame.seconds for frame in frames] == pytest.approx(times)
    for frame in frames:
        np.testing.assert_allclose(frame.pixels, np.full((34, 52, 3), colour), atol=4)
    with av.open(tmp_path / "a.mp4") as container:
        assert container.streams.video[0].cctx.colorspace == 1


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_cut_off_video_is_named_and_keeps_the_frames_before_the_cut(tmp_path, name, options):
    path, out = filmed(tmp_path / "in" / name, 40, **options), tmp_path / "out"
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    Image.fromarray(PHOTO).save(tmp_path / "in" / "b.jpg")
    with pytest.raises(UserError, match=rf"(?s)1 of 2 files.*{name} is cut off") as error:
        predict_folder(MODEL, path.parent, out)
    count = len(list((out / "a").iterdir()))
    assert f"after {count} frames of its 1.3 s" in str(error.value)
    assert 0 < count == len(frames_of(out / "overlays" / "a.mp4")) < 40
    assert (out / "b.png").exists()


def test_a_file_without_frames_is_explained_and_replaces_nothing(tmp_path):
    path, out = filmed(tmp_path / "a.mp4"), tmp_path / "out"
    other = filmed(tmp_path / "b.mp4")
    predict_folder(MODEL, path, out)
    before = contents(out)
    # FFmpeg would follow this list to the other video, whatever its own name is.
    playlist = f"ffconcat version 1.0\nfile {other.name}\n".encode()
    for content in (path.read_bytes()[:2000], b"", playlist):
        path.write_bytes(content)
        with pytest.raises(UserError, match=r"a\.mp4 is cut off, damaged or not a video"):
            predict_folder(MODEL, path, out)
        assert contents(out) == before


def test_its_own_frames_are_replaced_and_none_is_left_of_a_longer_video(tmp_path):
    for frames in (5, 3):
        predict_folder(MODEL, filmed(tmp_path / "a.mp4", frames), tmp_path / "out")
        assert len(list((tmp_path / "out" / "a").iterdir())) == frames


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("out/a/000900.png", "would overwrite"),
        ("out/overlays/a.mp4", "would overwrite"),
        ("out/a", "where a folder is needed"),
        ("in/a/000002.jpg", "would both be written"),
        ("in/a.mov", "would both be written"),
    ],
)
def test_nothing_is_written_where_a_file_would_be_lost(tmp_path, name, message):
    filmed(tmp_path / "in" / "a.mp4")
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine" * 99)
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        predict_folder(MODEL, tmp_path / "in", tmp_path / "out")
    assert contents(tmp_path) == before


def test_memory_does_not_grow_with_the_number_of_frames(tmp_path):
    peaks = []
    for frames in (2, 5, 50):  # The first pays for imports.
        path = write_video(tmp_path / f"{frames}.mp4", [PHOTO[:128, :128]] * frames)
        tracemalloc.start()
        predict_folder(MODEL, path, tmp_path / "out", smooth=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def noisy(truth, random):
    """The logits of a model that errs anew in each frame."""
    noise = cv2.GaussianBlur(random.standard_normal(truth.shape, np.float32), (0, 0), 2)
    return cv2.GaussianBlur(truth * np.float32(2) - 1, (0, 0), 1) + 3 * noise


def test_smoothing_halves_the_flicker_gains_iou_and_reports_the_true_flicker():
    clip, random = camera_move(PHOTO.shape, (160, 128), 25), np.random.default_rng(0)
    truths, smoother = list(clip.truths(MASK > 0)), Smoother(0.5, lambda logits: logits > 0)
    plain, smoothed = [], []
    for frame, truth in zip(clip.filmed(PHOTO), truths, strict=True):
        plain.append((logits := noisy(truth, random)) > 0)
        smoothed.append(smoother.add(frame, logits)[1])
    assert clip.flicker(smoothed) < clip.flicker(plain) / 2
    assert iou(smoothed, truths) > iou(plain, truths)
    assert smoother.flicker.share == pytest.approx(clip.flicker(plain), abs=0.02)
    assert smoother.smoothed_flicker.share == pytest.approx(clip.flicker(smoothed), abs=0.02)


def test_smoothing_keeps_the_area_of_strokes_that_are_seen_only_now_and_then():
    random, smoother = np.random.default_rng(0), Smoother(0.5, lambda logits: logits > 0)
    faint = cv2.GaussianBlur((MASK > 0) * np.float32(1.9), (0, 0), 2) - 2
    areas = []
    for _ in range(30):
        logits = faint + 0.4 * random.standard_normal(faint.shape, np.float32)
        areas.append([(logits > 0).sum(), smoother.add(PHOTO, logits)[1].sum()])
    plain, smoothed = np.mean(areas[-10:], axis=0)
    assert smoothed == pytest.approx(plain, rel=0.08)


def test_a_near_branch_that_passes_faster_than_the_scene_leaves_no_trail():
    random, smoother = np.random.default_rng(0), Smoother(0.5, lambda logits: logits > 0)
    bark = cv2.GaussianBlur(random.integers(0, 120, (128, 14, 3), np.uint8), (0, 0), 1)
    for number in range(12):
        frame, truth = PHOTO[:128, number : number + 160].copy(), np.zeros((128, 160), bool)
        branch = np.s_[:, 20 + 6 * number : 34 + 6 * number]
        frame[branch], truth[branch] = bark, True
        mask = smoother.add(frame, truth * np.float32(8) - 4)[1]
    assert iou(mask, truth) > 0.9


def test_strokes_are_followed_where_the_frames_show_no_motion():
    smoother, blank = Smoother(0.5, lambda logits: logits > 0), np.full((128, 128, 3), 90, np.uint8)
    logits = cv2.GaussianBlur((MASK > 0) * np.float32(8) - 4, (0, 0), 1)
    for number in range(12):
        seen = logits[64:192, 60 + number : 188 + number]
        mask = smoother.add(blank, seen)[1]
    assert iou(mask, seen > 0) > 0.95


def test_after_a_cut_or_a_change_of_size_the_past_is_forgotten():
    smoother, full = Smoother(0.5, lambda logits: logits > 0), np.full((256, 256), 4, np.float32)
    for _ in range(4):
        smoother.add(PHOTO // 3, full)
    assert not smoother.add(255 - PHOTO // 3, -full)[1].any()
    assert smoother.add(PHOTO[:9, :5], full[:9, :5])[1].all()
    assert smoother.add(PHOTO[:9, :5], full[:9, :5])[1].all()
