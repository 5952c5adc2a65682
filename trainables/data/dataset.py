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
from trainables.data.duplicates import report_leaks
from trainables.data.layout import find_pairs
from trainables.data.listing import Findings, Pair
from trainables.data.masks import foreground_share, reading_of
from trainables.data.parallel import Say
from trainables.data.reading import MaskReading
from trainables.data.samples import Sample, read_samples
from trainables.data.split import assign_splits, keep_published
from trainables.data.strata import with_strata_and_groups
from trainables.data.tally import merged, values_and_shares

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


def load_dataset(options: DataOptions, say: Say) -> Dataset:
    """The data set, or one error with all that is wrong with it."""
    samples, reading, findings = examine(options, say)
    warnings = [f"Warning: {problem.text()}" for problem in findings.problems if not problem.fatal]
    errors = [problem.text() for problem in findings.problems if problem.fatal]
    if errors or reading is None:
        raise UserError("\n".join(errors + warnings))
    return Dataset(tuple(samples), reading, (*findings.notes, *warnings))


def examine(options: DataOptions, say: Say) -> tuple[list[Sample], MaskReading | None, Findings]:
    """Every check, each going as far as the faults before it allow."""
    findings = Findings()
    if options.is_demo:
        options = replace(options, data=demo_folder())
        findings.notes.append(
            "No data given: this is a demo on generated trees. Yours: --data DIR."
        )
    pairs: list[Pair] = []
    with _noting(findings):
        pairs = find_pairs(options, findings)
    if not pairs and any(problem.fatal for problem in findings.problems):
        return [], None, findings
    pairs.sort(key=lambda pair: (pair.name.rpartition(".")[0], pair.name))
    pairs = keep_published(pairs, options, findings)
    samples = read_samples(pairs, options, findings, say)
    if len(samples) < FEWEST_PAIRS:
        findings.fail(
            f"Too few images: {len(samples)} usable pairs, and a search needs {FEWEST_PAIRS}."
        )
    if not samples:
        return [], None, findings

    reading = None
    with _noting(findings):
        reading = reading_of([s.mask_facts for s in samples], options.foreground, options.ignore)
        values = values_and_shares(merged(sample.mask_facts.tally for sample in samples), most=6)
        findings.notes.append(f"Masks hold {values}. Reading: {reading.describe()}.")
    if len(samples) >= FEWEST_PAIRS:
        with _noting(findings):
            pairs = with_strata_and_groups([sample.pair for sample in samples], options, findings)
            pairs = assign_splits(pairs, options, findings)
            samples = [replace(s, pair=pair) for s, pair in zip(samples, pairs, strict=True)]
    report_leaks(samples, findings)
    if reading is not None:
        _check_foreground(samples, reading, findings)
    return samples, reading, findings


@contextmanager
def _noting(findings: Findings) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        findings.fail(str(error))


def _check_foreground(samples: list[Sample], reading: MaskReading, findings: Findings) -> None:
    shares = [foreground_share(sample.mask_facts, reading) for sample in samples]
    marked = [(sample.pair, share) for sample, share in zip(samples, shares, strict=True) if share]
    if empty := len(samples) - len(marked):
        findings.notes.append(f"{empty:,} of {len(samples):,} masks have no foreground.")
    bare = {sample.pair.split for sample in samples} - {pair.split for pair, _ in marked} - {""}
    for split in sorted(bare):
        findings.report(
            f"No {split} mask has any foreground. Check the masks and --foreground, or try another "
            "--seed or --resplit",
            (sample.pair.mask for sample in samples if sample.pair.split == split),
            fatal=split != "test",
        )
    if not reading.blurred:
        findings.report(
            "JPEG masks of class numbers, which JPEG alters along every edge; export them as PNG",
            (
                s.pair.mask
                for s in samples
                if s.mask_facts.lossy and s.mask_facts.tally["code"].any()
            ),
        )
    if np.median(shares) < 0.2:
        findings.report(
            "Masks that are mostly foreground, unlike the rest, and may be inverted",
            (f"{pair.mask} ({share:.0%})" for pair, share in marked if share > 0.75),
        )
