"""A search with Ray Tune, OptunaSearch, smp and a DataLoader, as their documentation has them.

It shares segfront's split, loss and scoring, and reuses its actors. Photos are resized once and
kept in memory. Small ones are squashed to squares. Large ones train on random crops, at the scales
that segfront derives for them. Its clock starts once the data is read and the weights are fetched.

python -m benchmarks.stock --data DIR --minutes 14 --out stock.json
"""

import copy
import json
import math
import tempfile
import time
from functools import cache
from pathlib import Path

import click

from search.config.request import read_request
from search.config.run_config import RunConfig, prepare
from search.execution.launcher import connected, environment
from spaces.candidate import Candidate, Size, resized_shape
from spaces.catalog.backbones import backbone_row
from trainables.data.dataset import Dataset
from trainables.data.labels.detection import read_mask
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import Pair
from trainables.data.photos.resize import to_grid
from trainables.metrics.scoring import mean_scores, score
from trainables.models.backbones.weights import weights_file

NETWORKS = {
    "head": ["unet", "fpn", "deeplabv3plus"],
    # timm's MobileNetV2, as smp builds it. segfront's `mobilenetv2` has one more layer.
    "backbone": ["mobilenetv3_small", "mobilenetv2_100", "resnet18"],
    "decoder_width": [0.25, 0.5],
}
LARGE_SIDE = 1024
# On one core, either takes one to four minutes a trial.
SQUARES = {"resolution": [128, 192, 256], "epochs": [18]}
CROPS = {"crop": [128], "steps": [400]}
STRIDE = 32


def choices(run_config: RunConfig) -> dict[str, list]:
    if max(run_config.task.photo_shape) <= LARGE_SIDE:
        return NETWORKS | SQUARES
    return NETWORKS | CROPS | {"scale": sorted(filter(None, run_config.space.choices("scale")))}


@cache  # An actor keeps each size that its trials have asked for.
def resized(pair: Pair, reading: MaskReading, size: Size) -> tuple:
    from PIL import Image
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    mask = read_mask(pair.mask, reading, pair.form)[0]
    shape = resized_shape(mask.shape, size)[::-1]
    image = Image.open(pair.image).convert("RGB").resize(shape, Image.BILINEAR)
    covered = Image.fromarray(255 * mask.astype("uint8")).resize(shape, Image.BOX)
    return v2.ToImage()(image), tv_tensors.Mask(covered)


class Photos:
    def __init__(self, dataset: Dataset, indices: list[int], size: Size, transform: object) -> None:
        self.dataset, self.indices, self.size, self.transform = dataset, indices, size, transform

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> tuple:
        index, dataset = self.indices[position], self.dataset
        image, mask = self.transform(*resized(dataset.pairs[index], dataset.reading, self.size))
        return image.data, mask.data / 255, index


def build(candidate: Candidate) -> object:
    import segmentation_models_pytorch as smp

    def wide(channels: int) -> int:
        return int(channels * candidate.decoder_width)

    widths = {
        "unet": {"decoder_channels": [wide(channels) for channels in (256, 128, 64, 32, 16)]},
        "fpn": {"decoder_pyramid_channels": wide(256), "decoder_segmentation_channels": wide(128)},
        "deeplabv3plus": {"decoder_channels": wide(256)},
    }
    encoder = f"tu-{backbone_row(candidate.backbone).source}"
    weights = "imagenet" if candidate.pretrained else None
    return smp.create_model(candidate.head, encoder, weights, **widths[candidate.head])


def loaders(run_config: RunConfig, candidate: Candidate) -> tuple:
    """On crops, one epoch holds all the steps, since a validation on whole photos is slow."""
    import torch
    from torch.utils.data import DataLoader, RandomSampler
    from torchvision.transforms import v2

    augment = [
        *([v2.RandomCrop(candidate.side, pad_if_needed=True)] if candidate.scale else []),
        v2.RandomHorizontalFlip(),
        *([] if run_config.task.has_up else [v2.RandomVerticalFlip()]),
        v2.RandomAffine(0, translate=(0.05, 0.05), scale=(0.9, 1.25), interpolation=2),
        v2.ColorJitter(0.2, 0.2, 0.25),
    ]
    finish = [
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    fold, dataset, batch = run_config.task.folds[0], run_config.dataset, candidate.batch_size
    train = Photos(dataset, fold.train.tolist(), candidate.size, v2.Compose(augment + finish))
    val = Photos(dataset, fold.val.tolist(), candidate.size, v2.Compose(finish))
    drawn = RandomSampler(train, num_samples=candidate.steps and candidate.steps * batch)
    # A trial has one CPU, so loader processes would only compete with it.
    return (
        DataLoader(train, batch, sampler=drawn, drop_last=True),
        DataLoader(val, 1 if candidate.scale else batch),
    )


def padded(images: object) -> object:
    from torch.nn.functional import pad

    height, width = images.shape[2:]
    return pad(images, (0, -width % STRIDE, 0, -height % STRIDE), mode="replicate")


def train(candidate: Candidate, run_config: RunConfig) -> dict:
    import torch
    from fvcore.nn import FlopCountAnalysis

    from trainables.losses.terms import build_loss

    model, loss_of = build(candidate), build_loss(candidate)
    training, validation = loaders(run_config, candidate)
    epochs = 1 if candidate.steps else candidate.epochs
    optimizer = torch.optim.AdamW(
        model.parameters(), candidate.learning_rate, weight_decay=candidate.weight_decay
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(training))

    def forward(images: torch.Tensor) -> torch.Tensor:
        return model(padded(images))[:, :, : images.shape[2], : images.shape[3]]

    def loss(images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return loss_of(forward(images), masks, torch.ones_like(masks), None)

    best_loss, best_weights = math.inf, None
    for _ in range(epochs):
        model.train()
        for images, masks, _ in training:
            optimizer.zero_grad()
            loss(images, masks).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            compared = validation if epochs > 1 else []
            val_loss = sum(loss(images, masks).item() * len(masks) for images, masks, _ in compared)
        if val_loss < best_loss:
            best_loss, best_weights = val_loss, copy.deepcopy(model.state_dict())

    model.load_state_dict(best_weights)
    rows, metrics = [], run_config.objectives[:-1]
    with torch.no_grad():
        for images, _, indices in validation:
            for logits, index in zip(forward(images)[:, 0].numpy(), indices.tolist(), strict=True):
                truth = run_config.task.truth(index)
                rows.append(score(truth, to_grid(logits, truth.shape) > 0, metrics))
        photo = torch.zeros(1, 3, *resized_shape(run_config.task.photo_shape, candidate.size))
        gflops = FlopCountAnalysis(model, padded(photo)).total() / 1e9
    return {**mean_scores(rows), "gflops": gflops}


def trial(chosen: dict, run_config: RunConfig) -> dict:
    import torch

    torch.set_num_threads(1)
    return train(Candidate(**chosen, pretrained=True), run_config) | {"ended": time.time()}


@click.command(help=__doc__)
@click.option("--data", required=True)
@click.option("--foreground", help="As for a run.")
@click.option("--minutes", default=14.0, help="Trials that are unfinished then do not count.")
@click.option("--seed", default=0)
@click.option("--out", required=True, type=click.Path(path_type=Path))
def main(out: Path, minutes: float, **options: object) -> None:
    run_config = prepare(read_request(options))
    for name in NETWORKS["backbone"]:  # So that no trial waits for the hub.
        weights_file(backbone_row(name))
    started, offline = time.time(), environment({"HF_HUB_OFFLINE": "1"})
    with offline, connected(None), tempfile.TemporaryDirectory() as storage:
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        searcher = OptunaSearch(
            metric=list(run_config.objectives),
            mode=["max" if up else "min" for up in run_config.maximize],
            seed=run_config.settings.seed,
        )
        # By its module's name: a function of `__main__` would arrive with an empty cache.
        from benchmarks.stock import trial

        trainable = tune.with_parameters(trial, run_config=run_config)
        results = tune.Tuner(
            tune.with_resources(trainable, {"cpu": 1}),
            param_space={key: tune.choice(own) for key, own in choices(run_config).items()},
            tune_config=tune.TuneConfig(
                search_alg=searcher, num_samples=-1, time_budget_s=60 * minutes, reuse_actors=True
            ),
            run_config=tune.RunConfig(storage_path=storage, verbose=0),
        ).fit()
    if results.errors:
        raise results.errors[0]
    rows = [
        {name: result.metrics[name] for name in run_config.objectives}
        | {"seconds": result.metrics["ended"] - started, "config": result.config}
        for result in results
        if "ended" in (result.metrics or {})
    ]
    if not rows:
        raise click.ClickException(f"No trial finished in {minutes:g} minutes. Raise --minutes.")
    out.write_text(json.dumps({"objectives": run_config.objectives, "trials": rows}, indent=1))


if __name__ == "__main__":
    main()
