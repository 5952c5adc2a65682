from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from spaces.errors import SegfrontError
from tests import tiny
from trainables.inference.export import latency
from trainables.inference.predictor import Predictor
from trainables.training import trainer
from trainables.training.distributed import ProcessGroup
from trainables.training.memory import is_out_of_memory
from trainables.training.rung import train_rung
from trainables.training.work import Rung

EXACT = ProcessGroup(torch.device("cpu"), float32=True)


@pytest.fixture(scope="module")
def task(trees):
    return tiny.task(trees)


def whole(candidate, target, **more):
    return Rung(0, candidate, candidate.epochs, None, target, **more)


def in_pieces(task, candidate, folder, stops, seconds=float("inf")):
    source, curve = None, []
    for piece, stop in enumerate(stops):
        target = folder / f"piece{piece}"
        outcome = train_rung(task, Rung(0, candidate, stop, source, target, seconds))
        source, curve = target, curve + outcome.curve
        if outcome.final:
            return outcome, curve, target, piece + 1
    pytest.fail("The trial did not finish.")


@pytest.mark.parametrize(
    ("stops", "seconds", "pieces"), [((1, 2), 1e9, 2), ([2] * 9, 0, 6)], ids=["epochs", "steps"]
)
def test_stopping_and_continuing_gives_the_same_weights(task, tmp_path, stops, seconds, pieces):
    candidate = tiny.candidate(head="fpn", topology_loss="skeleton_recall")  # FPN has dropout.
    straight = train_rung(task, whole(candidate, tmp_path / "straight"))
    outcome, curve, model, count = in_pieces(task, candidate, tmp_path, stops, seconds)
    assert count == pieces
    torch.testing.assert_close(load_file(model), load_file(tmp_path / "straight"), rtol=0, atol=0)
    assert [row["val_loss"] for row in curve] == [row["val_loss"] for row in straight.curve]
    assert outcome.final.columns["val_iou"] == straight.final.columns["val_iou"]


def test_a_network_learns_the_demo_trees(task, tmp_path):
    candidate = tiny.candidate(epochs=15, learning_rate=0.01)
    outcome = train_rung(task, whole(candidate, tmp_path / "model"))
    assert outcome.final.columns["val_iou"] > 0.4
    assert outcome.curve[-1]["val_swept_iou"] > outcome.curve[0]["val_swept_iou"] + 0.2


def test_a_halfway_score_does_not_depend_on_stale_statistics(task, tmp_path, monkeypatch):
    def halfway():
        piece = Rung(0, tiny.candidate(learning_rate=0.01), 1, None, tmp_path / "piece")
        return train_rung(task, piece).curve[0]

    def spoiling(self, deadline):
        ended = real(self, deadline)
        for name, buffer in self.model.named_buffers():
            if name.endswith("running_var"):
                buffer *= 100
        return ended

    usual, real = halfway(), trainer.Trainer.train_epoch
    monkeypatch.setattr(trainer.Trainer, "train_epoch", spoiling)
    spoiled = halfway()
    assert spoiled["val_loss"] != usual["val_loss"]
    assert spoiled["val_swept_iou"] == usual["val_swept_iou"]


def test_early_stopping_keeps_the_weights_of_the_best_epoch(task, tmp_path, monkeypatch):
    losses, real = iter([0.5, 0.3, 0.4, 0.35, 0.1]), trainer.Trainer.end_epoch
    monkeypatch.setattr(trainer.Trainer, "end_epoch", lambda self, _: real(self, next(losses)))
    candidate = tiny.candidate(epochs=9, patience=2)
    outcome, _, model, _ = in_pieces(task, candidate, tmp_path, (2, 3, 9))
    assert outcome.trained == 4
    second = load_file(tmp_path / "piece0")
    assert all(torch.equal(w, second[f"weights/{name}"]) for name, w in load_file(model).items())


def test_a_diverging_trial_fails_with_its_reason(task, tmp_path):
    with pytest.raises(SegfrontError, match="NaN or infinite in epoch 1"):
        train_rung(task, whole(tiny.candidate(learning_rate=1e30), tmp_path / "model"))


def test_micro_batches_train_as_the_whole_batch_does(task, tmp_path, monkeypatch):
    tiny.build_instead(monkeypatch, tiny.plain_network)
    candidate = tiny.candidate(batch_size=6, topology_loss="cl_dice")
    for parts in (1, 4):
        train_rung(task, whole(candidate, tmp_path / str(parts), micro_batches=parts), EXACT)
    torch.testing.assert_close(load_file(tmp_path / "4"), load_file(tmp_path / "1"))


def test_micro_batches_fit_where_the_whole_batch_does_not(task, tmp_path, monkeypatch):
    def greedy(architecture, pretrained):
        def allocate(module, inputs):
            if len(inputs[0]) > 2:
                torch.empty(2**50)

        network = tiny.plain_network(architecture, pretrained)
        network.register_forward_pre_hook(allocate)
        return network

    tiny.build_instead(monkeypatch, greedy)
    rung = partial(whole, tiny.candidate(batch_size=8), tmp_path / "m")
    with pytest.raises(RuntimeError) as refused:
        train_rung(task, rung(micro_batches=2))
    assert is_out_of_memory(refused.value)
    assert train_rung(task, rung(micro_batches=4)).final


def test_a_trial_whose_saved_model_computes_something_else_fails(task, tmp_path, monkeypatch):
    def place(self, model):
        return torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)  # Drops timm's activations.

    monkeypatch.setattr(ProcessGroup, "place", place)
    with pytest.raises(SegfrontError, match="saved model's logits differ"):
        train_rung(task, whole(tiny.candidate(epochs=1), tmp_path / "model"))


def test_folds_report_the_mean_and_deviation_and_keep_the_first_model(trees, tmp_path):
    task = tiny.task(trees, folds=2)
    candidate = tiny.candidate(epochs=1, learning_rate=0.01)
    outcome, curve, model, _ = in_pieces(task, candidate, tmp_path, [1] * 9, seconds=0)
    singles = [replace(task, folds=(fold,)) for fold in task.folds]
    train_rung(singles[0], whole(candidate, tmp_path / "first"))
    torch.testing.assert_close(load_file(model), load_file(tmp_path / "first"), rtol=0, atol=0)
    column = task.metrics.index("component_error")
    per_fold = np.split(outcome.final.image_scores["val"][:, column], [len(task.folds[0].val)])
    means = [scores.mean() for scores in per_fold]
    assert outcome.final.columns["val_component_error"] == pytest.approx(np.mean(means))
    assert outcome.final.columns["val_component_error_std"] == pytest.approx(np.std(means, ddof=1))
    assert len(curve) == 1


def test_a_vegetation_index_completes_without_training(task, tmp_path):
    candidate = tiny.candidate(head="exg", backbone="none", decoder_width=1.0, epochs=0)
    outcome = train_rung(task, whole(candidate, tmp_path / "model"))
    assert (outcome.trained, outcome.curve) == (0, [])
    assert np.isfinite(outcome.final.columns["test_iou"])
    assert Predictor.load(tmp_path / "model").card.architecture.head == "exg"


def test_a_model_knows_its_photos_size_and_its_architectures_latency(task, tmp_path):
    candidate = tiny.twig(steps=2)
    final = train_rung(task, whole(candidate, tmp_path / "model")).final
    assert final.columns["latency_ms"] == latency.latency_ms(candidate.architecture, (96, 96)) > 0
    assert Predictor.load(tmp_path / "model").card.photo_shape == (96, 96)


def test_a_network_that_cannot_be_exported_completes_without_a_latency(
    task, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(latency, "traced", lambda *arguments: b"no ONNX")
    latency.latency_ms.cache_clear()
    final = train_rung(task, whole(tiny.twig(steps=2), tmp_path / "model")).final
    assert final.columns["latency_ms"] is None
    assert "has no latency_ms. twig with backbone none cannot be exported" in caplog.text
