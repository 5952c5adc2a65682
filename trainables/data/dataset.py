"""From the data options to checked pairs, their reading and their split."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spaces.data_options import DataOptions
from spaces.errors import UserError
from trainables.data.cache.store import digest_of
from trainables.data.demo import demo_folder
from trainables.data.discovery.layout import find_pairs
from trainables.data.earlier_run import EarlierRun
from trainables.data.labels.blur import DARK
from trainables.data.labels.detection import foreground_share, reading_of, unnamed_values
from trainables.data.labels.histogram import merged, values_and_shares
from trainables.data.labels.reading import MaskReading
from trainables.data.labels.values import WHITE
from trainables.data.pairs import FIRST_RELEASE, Diagnostics, MaskForm, Pair, excerpt
from trainables.data.photos.intensity import Ranges, describe, ranges_of
from trainables.data.samples import Sample, read_samples
from trainables.data.splits.assignment import assign_splits, keep_published
from trainables.data.splits.duplicates import matches_among, report_leaks, without_leaked_copies
from trainables.data.splits.groups import with_groups
from trainables.data.splits.strata import with_strata

FEWEST_PAIRS = 5


@dataclass(frozen=True)
class Dataset:
    samples: tuple[Sample, ...]
    reading: MaskReading
    intensity: Ranges | None  # None in a run of version 0.1.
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
        scaled = [self.intensity] if self.intensity else []
        return digest_of(self.contents, self.reading.to_dict(), placed, *scaled)

    def with_training(self, names: Collection[str]) -> "Dataset":
        """This data set with the pairs of these names in its training split."""
        samples = (
            replace(s, pair=replace(s.pair, split="train")) if s.pair.name in names else s
            for s in self.samples
        )
        return replace(self, samples=tuple(samples))

    def indices(self, split: str) -> np.ndarray:
        return np.flatnonzero([pair.split == split for pair in self.pairs])


def load_dataset(options: DataOptions, earlier: EarlierRun | None = None) -> Dataset:
    """The data set, or one error with all that is wrong with it.

    `earlier` keeps its pairs, reading and split, unless the options ask for other data or another
    reading.
    """
    if earlier and earlier.is_read_by(options) and (kept := _kept(options, earlier)):
        return kept
    samples, reading, diagnostics = check_dataset(options)
    notes = _notes_or_error(diagnostics)
    assert reading is not None
    return Dataset(tuple(samples), reading, intensity_of(samples, options), notes)


def stored_dataset(
    rows: Sequence[Mapping[str, Any]], reading: Mapping[str, Any], intensity: Ranges | None
) -> Dataset:
    """A run's data as it read and split it, from the `rows` of its split.parquet."""
    known, diagnostics = MaskReading.from_dict(reading), Diagnostics()
    pairs = [
        Pair(
            row["name"],
            Path(row["image"]),
            Path(row["mask"]),
            row["split"],
            row["stratum"] or "",
            row["group"] or "",
            form=FIRST_RELEASE if known.version == 1 else MaskForm.from_json(row["mask_form"]),
        )
        for row in rows
    ]
    is_turned = any((row["mask_turn"] or 1) > 1 for row in rows)
    options = DataOptions(mask_orientation="stored" if is_turned else "upright")
    samples = read_samples(pairs, options, diagnostics)
    return Dataset(tuple(samples), known, intensity, _notes_or_error(diagnostics))


def check_dataset(options: DataOptions) -> tuple[list[Sample], MaskReading | None, Diagnostics]:
    """Every check, each going as far as the faults before it allow."""
    diagnostics = Diagnostics()
    command = options.check_command()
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
    matches = matches_among(samples) if samples else []
    samples, matches = without_leaked_copies(samples, matches, diagnostics)
    if len(samples) < FEWEST_PAIRS:
        diagnostics.fail(
            f"Too few images: {len(samples)} usable pairs, and a search needs {FEWEST_PAIRS}."
        )
    if not samples:
        return [], None, diagnostics

    reading, masks = None, [sample.mask_facts for sample in samples]
    with _noting(diagnostics):
        reading = reading_of(masks, options.foreground, options.ignore, command=command)
        values = values_and_shares(merged(masks), most=6)
        diagnostics.notes.append(f"Masks hold {values}. Reading: {reading.describe()}.")
    if intensity := intensity_of(samples, options):
        diagnostics.notes.append(
            f"Photos of more than 8 bits are scaled alike: {describe(intensity)}. --intensity "
            "sets another range."
        )
    pairs = [sample.pair for sample in samples]
    named_groups = bool(options.group_by) or any(pair.group for pair in pairs)
    if len(samples) >= FEWEST_PAIRS:
        with _noting(diagnostics):
            pairs = with_strata(pairs, options, diagnostics)
            pairs = with_groups(pairs, matches, options, diagnostics)
            pairs = assign_splits(pairs, options, diagnostics)
            samples = [replace(s, pair=pair) for s, pair in zip(samples, pairs, strict=True)]
    report_leaks(pairs, matches, named_groups, diagnostics)
    if reading is not None:
        _check_foreground(samples, reading, diagnostics)
        _check_labels(samples, reading, diagnostics)
    return samples, reading, diagnostics


def intensity_of(samples: Sequence[Sample], options: DataOptions) -> Ranges:
    ranges = ranges_of(sample.photo_facts.extent for sample in samples)
    if not isinstance(options.intensity, tuple):
        return ranges
    if not ranges:
        raise UserError("--intensity is for photos of more than 8 bits, and there are none.")
    return dict.fromkeys(ranges, options.intensity)


def _kept(options: DataOptions, earlier: EarlierRun) -> Dataset | None:
    options = replace(options, data=demo_folder()) if options.is_demo else options
    if earlier.rows:
        pairs = earlier.pairs(options)
    else:  # Without groups, today's rules mostly give the same. The run's fingerprint will tell.
        plain = replace(options, group_by=options.group_by or "none")
        pairs = [replace(sample.pair, form=FIRST_RELEASE) for sample in check_dataset(plain)[0]]
    if not pairs:
        return None
    diagnostics = Diagnostics()
    samples = read_samples(pairs, options, diagnostics)
    diagnostics.notes.append(
        f"The run was begun by version 0.1 and keeps its {len(pairs):,} pairs, their split and "
        f"their reading: {earlier.reading.describe()}."
    )
    return Dataset(tuple(samples), earlier.reading, None, _notes_or_error(diagnostics))


def _notes_or_error(diagnostics: Diagnostics) -> tuple[str, ...]:
    warnings = [
        f"Warning: {problem.text()}" for problem in diagnostics.problems if not problem.fatal
    ]
    if errors := [problem.text() for problem in diagnostics.problems if problem.fatal]:
        raise UserError("\n".join(errors + warnings))
    return (*diagnostics.notes, *warnings)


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
            dict.fromkeys(sample.pair.mask for sample in samples if sample.pair.split == split),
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


def _check_labels(samples: list[Sample], reading: MaskReading, diagnostics: Diagnostics) -> None:
    """Values that may be the chosen class, or unlabelled, though nothing says so."""
    if not reading.foreground:
        return
    whole = merged([sample.mask_facts for sample in samples])
    by_name = set(reading.chosen) & set(reading.names)
    if by_name and any(sample.pair.form.legend for sample in samples):
        diagnostics.report(
            "Masks with a value that has no class name, so that it may be the foreground. Their "
            "list of names is missing or cut off; or give the value to --foreground or --ignore",
            (
                f"{sample.pair.mask} holds {excerpt(values)}"
                for sample in samples
                if (values := unnamed_values(sample.mask_facts, reading))
            ),
            fatal=True,
        )
    numbers = set(reading.numbers(whole.codes[~reading.classify(whole)[1]]).tolist())
    beside_numbers = WHITE in numbers and not numbers.isdisjoint(range(1, DARK))
    if beside_numbers and not reading.blurred and str(WHITE) not in reading.chosen:
        side = "background" if reading.chosen else "foreground"
        diagnostics.notes.append(
            f"255 counts as {side}. If it marks unlabelled pixels, add --ignore 255."
        )
