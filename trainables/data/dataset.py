"""From the data options to checked pairs, their reading and their split."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spaces.data_options import DataOptions
from spaces.errors import UserError
from trainables.data.cache.store import digest_of
from trainables.data.demo import demo_folder
from trainables.data.discovery.layout import find_pairs
from trainables.data.labels.detection import foreground_share, reading_of
from trainables.data.labels.histogram import merged, values_and_shares
from trainables.data.labels.reading import MaskReading
from trainables.data.pairs import Diagnostics, Pair
from trainables.data.samples import Sample, read_samples
from trainables.data.splits.assignment import assign_splits, keep_published
from trainables.data.splits.duplicates import report_leaks
from trainables.data.splits.strata import with_strata_and_groups

FEWEST_PAIRS = 5


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    reading: MaskReading
    notes: tuple[str, ...]  # For the user: what was decided, and the problems that stop nothing.

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple(sample.pair for sample in self.samples)

    @cached_property
    def contents(self) -> dict[str, str]:
        """For each pair's name, a digest of its two files."""
        return {s.pair.name: digest_of(s.image.digest, s.mask.digest) for s in self.samples}

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the files, their reading and their split, but not with where they are."""
        placed = [(s.pair.split, s.pair.stratum, s.pair.group, s.mask_turn) for s in self.samples]
        return digest_of(self.contents, self.reading.to_dict(), placed)

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero([pair.split == split for pair in self.pairs])


def load_dataset(options: DataOptions) -> Dataset:
    """The data set, or one error with all that is wrong with it."""
    samples, reading, diagnostics = check_dataset(options)
    warnings = [
        f"Warning: {problem.text()}" for problem in diagnostics.problems if not problem.fatal
    ]
    errors = [problem.text() for problem in diagnostics.problems if problem.fatal]
    if errors or reading is None:
        raise UserError("\n".join(errors + warnings))
    return Dataset(tuple(samples), reading, (*diagnostics.notes, *warnings))


def check_dataset(options: DataOptions) -> tuple[list[Sample], MaskReading | None, Diagnostics]:
    """Every check, each going as far as the faults before it allow."""
    diagnostics = Diagnostics()
    if options.is_demo:
        options = replace(options, data=demo_folder())
        diagnostics.notes.append(
            "No data given: this is a demo on generated trees. Yours: --data DIR."
        )
    pairs: list[Pair] = []
    with _noting(diagnostics):
        pairs = find_pairs(options, diagnostics)
    if not pairs and any(problem.fatal for problem in diagnostics.problems):
        return [], None, diagnostics
    pairs.sort(key=lambda pair: (pair.name.rpartition(".")[0], pair.name))
    pairs = keep_published(pairs, options, diagnostics)
    samples = read_samples(pairs, options, diagnostics)
    if len(samples) < FEWEST_PAIRS:
        diagnostics.fail(
            f"Too few images: {len(samples)} usable pairs, and a search needs {FEWEST_PAIRS}."
        )
    if not samples:
        return [], None, diagnostics

    reading = None
    with _noting(diagnostics):
        reading = reading_of([s.mask_facts for s in samples], options.foreground, options.ignore)
        values = values_and_shares(
            merged(sample.mask_facts.histogram for sample in samples), most=6
        )
        diagnostics.notes.append(f"Masks hold {values}. Reading: {reading.describe()}.")
    if len(samples) >= FEWEST_PAIRS:
        with _noting(diagnostics):
            pairs = with_strata_and_groups(
                [sample.pair for sample in samples], options, diagnostics
            )
            pairs = assign_splits(pairs, options, diagnostics)
            samples = [replace(s, pair=pair) for s, pair in zip(samples, pairs, strict=True)]
    report_leaks(samples, diagnostics)
    if reading is not None:
        _check_foreground(samples, reading, diagnostics)
    return samples, reading, diagnostics


@contextmanager
def _noting(diagnostics: Diagnostics) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        diagnostics.fail(str(error))


def _check_foreground(
    samples: list[Sample], reading: MaskReading, diagnostics: Diagnostics
) -> None:
    shares = [foreground_share(sample.mask_facts, reading) for sample in samples]
    marked = [(sample.pair, share) for sample, share in zip(samples, shares, strict=True) if share]
    if empty := len(samples) - len(marked):
        diagnostics.notes.append(f"{empty:,} of {len(samples):,} masks have no foreground.")
    bare = {sample.pair.split for sample in samples} - {pair.split for pair, _ in marked} - {""}
    for split in sorted(bare):
        diagnostics.report(
            f"No {split} mask has any foreground. Check the masks and --foreground, or try another "
            "--seed or --resplit",
            (sample.pair.mask for sample in samples if sample.pair.split == split),
            fatal=split != "test",
        )
    if not reading.blurred:
        diagnostics.report(
            "JPEG masks of class numbers, which JPEG alters along every edge; export them as PNG",
            (
                s.pair.mask
                for s in samples
                if s.mask_facts.lossy and s.mask_facts.histogram["code"].any()
            ),
        )
    if np.median(shares) < 0.2:
        diagnostics.report(
            "Masks that are mostly foreground, unlike the rest, and may be inverted",
            (f"{pair.mask} ({share:.0%})" for pair, share in marked if share > 0.75),
        )
