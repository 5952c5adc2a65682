"""The rival: Ray Tune, OptunaSearch, smp and a DataLoader, as their documentation has them.

It shares segfront's space, split, loss, metrics and epochs, and reuses its actors. Ray is started
privately, as segfront starts it. `benchmarks.side_by_side` runs it.

python -m benchmarks.stock --data DIR --space FILE --minutes 15 --out stock.json
"""

import json
import tempfile
import time
from pathlib import Path

import click

from search.config.request import read_request
from search.config.run_config import RunConfig, prepare
from search.driver.problem import distributions_of
from search.execution.launcher import connected
from spaces.candidate import Candidate
from spaces.catalog.backbones import backbone_row
from spaces.keys import candidate_of
from trainables.data.labels.detection import read_mask
from trainables.data.photos.resize import to_grid
from trainables.metrics.scoring import mean_scores, score


class Photos:
    def __init__(self, run_config: RunConfig, indices: list[int], transform: object) -> None:
        self.run_config, self.indices, self.transform = run_config, indices, transform

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> tuple:
        from PIL import Image
        from torchvision import tv_tensors

        dataset, index = self.run_config.dataset, self.indices[position]
        pair = dataset.pairs[index]
        mask = tv_tensors.Mask(
            read_mask(pair.mask, dataset.reading, pair.form)[0][None].astype("uint8")
        )
        image, mask = self.transform(Image.open(pair.image).convert("RGB"), mask)
        return image, mask.float().as_subclass(type(image.data)), index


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
    import torch
    from torch.utils.data import DataLoader
    from torchvision.transforms import v2

    size = (candidate.resolution, candidate.resolution)
    changes = [
        v2.RandomHorizontalFlip(),
        v2.RandomAffine(0, translate=(0.05, 0.05), scale=(0.9, 1.25), interpolation=2),
        v2.ColorJitter(0.2, 0.2, 0.25),
    ]
    finish = [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    fold = run_config.task.folds[0]
    train = Photos(
        run_config, fold.train.tolist(), v2.Compose([v2.Resize(size), *changes, *finish])
    )
    val = Photos(run_config, fold.val.tolist(), v2.Compose([v2.Resize(size), *finish]))
    # A trial has one CPU, so loader processes would only compete with it.
    return (
        DataLoader(train, candidate.batch_size, shuffle=True, drop_last=True),
        DataLoader(val, candidate.batch_size),
    )


def train(chosen: dict, run_config: RunConfig) -> dict:
    import copy

    import torch
    from fvcore.nn import FlopCountAnalysis

    from trainables.losses.terms import build_loss

    torch.set_num_threads(1)
    candidate = candidate_of(run_config.space.complete(chosen))
    model, loss_of = build(candidate), build_loss(candidate)
    training, validation = loaders(run_config, candidate)
    optimizer = torch.optim.AdamW(
        model.parameters(), candidate.learning_rate, weight_decay=candidate.weight_decay
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, candidate.epochs)

    def loss(images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        return loss_of(model(images), masks, torch.ones_like(masks), None)

    best_loss, best_epoch, best_weights = float("inf"), 0, None
    for epoch in range(candidate.epochs):
        model.train()
        for images, masks, _ in training:
            optimizer.zero_grad()
            loss(images, masks).backward()
            optimizer.step()
        schedule.step()
        model.eval()
        with torch.no_grad():
            val_loss = sum(
                loss(images, masks).item() * len(masks) for images, masks, _ in validation
            )
        if val_loss < best_loss:
            best_loss, best_epoch, best_weights = val_loss, epoch, copy.deepcopy(model.state_dict())
        elif epoch - best_epoch >= candidate.patience:
            break

    model.load_state_dict(best_weights)
    rows = []
    with torch.no_grad():
        for images, _, indices in validation:
            for logits, index in zip(model(images)[:, 0].numpy(), indices.tolist(), strict=True):
                truth = run_config.task.truth(index)
                rows.append(
                    score(truth, to_grid(logits, truth.shape) > 0, run_config.objectives[:-1])
                )
    gflops = FlopCountAnalysis(model, images[:1]).total() / 1e9
    return {**mean_scores(rows), "gflops": gflops, "ended": time.time()}


@click.command(help=__doc__)
@click.option("--data", required=True)
@click.option("--foreground", help="As for a run.")
@click.option("--space", required=True)
@click.option("--minutes", default=15.0, help="Trials that are unfinished then do not count.")
@click.option("--seed", default=0)
@click.option("--out", required=True, type=click.Path(path_type=Path))
def main(out: Path, minutes: float, **options: object) -> None:
    started = time.time()
    run_config = prepare(read_request(options))
    with connected(None), tempfile.TemporaryDirectory() as storage:
        from ray import tune
        from ray.tune.search.optuna import OptunaSearch

        searcher = OptunaSearch(
            distributions_of(run_config.space),
            metric=list(run_config.objectives),
            mode=["max" if up else "min" for up in run_config.maximize],
            seed=run_config.settings.seed,
        )
        results = tune.Tuner(
            tune.with_resources(tune.with_parameters(train, run_config=run_config), {"cpu": 1}),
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
    out.write_text(json.dumps({"objectives": run_config.objectives, "trials": rows}, indent=1))


if __name__ == "__main__":
    main()
