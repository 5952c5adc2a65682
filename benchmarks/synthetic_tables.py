"""Write a table to replay a search on: python -m benchmarks.synthetic_tables KIND SEED > t.csv

Each seed draws other effects, so a table can be had that no default was chosen on.
"""

import csv
import itertools
import sys
from collections.abc import Iterator

import click
import numpy as np


def widths(rng: np.random.Generator) -> Iterator[dict]:
    """Five layer widths. The narrowest layers limit the score, with diminishing returns."""
    need, area = rng.lognormal(0, 0.7, 5), rng.lognormal(0, 0.8, 5)
    for sizes in itertools.product([8, 16, 24, 40, 64], repeat=5):
        error = 0.06 + 0.3 * (need / sizes).sum() ** 0.8 / need.sum() ** 0.8
        yield {
            **{f"k{layer}": size for layer, size in enumerate(sizes)},
            "q0": 1 - error * rng.lognormal(0, 0.02),
            "cost": area @ (np.array(sizes) * [3, *sizes[:-1]]),
        }


def cells(rng: np.random.Generator) -> Iterator[dict]:
    """Five edges of five operations, which interact. A cell with no path scores at chance."""
    price = {"none": 0, "skip": 0, "pool": 0, "conv1": 1, "conv3": 9}
    effect = np.outer(rng.lognormal(0, 0.5, 5), [0, 0.1, -0.1, 0.5, 0.8]) + rng.normal(
        0, 0.15, (5, 5)
    )
    pairs, edges = rng.normal(0, 0.07, (5, 5, 5, 5)), np.arange(5)
    for ops in map(np.array, itertools.product(range(5), repeat=5)):
        strength = effect[edges, ops].sum() + pairs[edges[:, None], edges, ops[:, None], ops].sum()
        connected = ops[0] or (ops[1] and ops[2]) or (ops[3] and ops[4])
        error = (0.05 + 0.4 / (1 + np.exp(1.5 * strength))) * rng.lognormal(0, 0.03)
        names = [list(price)[op] for op in ops]
        yield {
            **{f"k{edge}": name for edge, name in enumerate(names)},
            "q0": 1 - error if connected else 0.1,
            "cost": 2 + sum(price[name] for name in names),
        }


def models(rng: np.random.Generator, cost_helps: float = 1.0) -> Iterator[dict]:
    """Head, backbone, resolution and learning rate, with three noisy scores that partly agree."""
    heads, backbones = rng.lognormal(0, 0.8, 5), rng.lognormal(0, 1, 6)
    head_effect, backbone_effect = (
        rng.normal(0, 0.15, (len(sizes), 1)) + rng.normal(0, 0.08, (len(sizes), 3))
        for sizes in (heads, backbones)
    )
    slopes, best_rate = rng.normal([0.4, 0.5, 0.1], 0.15), rng.normal(-7, 0.7, 6)
    for h, b, size, rate in itertools.product(range(5), range(6), [1, 2, 4], [1e-4, 1e-3, 1e-2]):
        strength = head_effect[h] + backbone_effect[b] - 0.04 * (np.log(rate) - best_rate[b]) ** 2
        strength += cost_helps * (0.12 * np.log(heads[h] * backbones[b]) + slopes * np.log(size))
        strength += rng.normal(0, 0.04) + rng.normal(0, [0.02, 0.04, 0.1])
        yield {
            **{"k0": f"head{h}", "k1": f"backbone{b}", "k2": 128 * size, "k3": rate},
            **{f"q{i}": score for i, score in enumerate(1 / (1 + np.exp(-strength)))},
            "cost": (heads[h] + backbones[b]) * size**2,
        }


def contrary(rng: np.random.Generator) -> Iterator[dict]:
    """The same, but against the sampler's first guess: a larger model is a worse one."""
    return models(rng, cost_helps=-0.5)


def curves(rng: np.random.Generator) -> Iterator[dict]:
    """`models` over 27 epochs. Curves cross: each learns at its own pace, and wobbles."""
    for row in list(models(rng)):
        pace = 3 * rng.lognormal(0, 0.3) * (1e-3 / row["k3"]) ** 0.1
        for epoch in range(1, 28):
            share = np.expm1(-epoch / pace) / np.expm1(-27 / pace)
            wobble = rng.normal(0, 0.02 * (1 - epoch / 27), 3)
            scores = {f"q{i}": row[f"q{i}"] * share ** (i + 1) + wobble[i] for i in range(3)}
            yield row | scores | {"epoch": epoch}


KINDS = {kind.__name__: kind for kind in (widths, cells, models, contrary, curves)}


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(list(KINDS)))
@click.argument("seed", type=int)
def command(kind: str, seed: int) -> None:
    rows = list(KINDS[kind](np.random.default_rng(seed)))
    writer = csv.DictWriter(sys.stdout, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)


if __name__ == "__main__":
    command()
