"""Refusing a reading that would be a guess, with the masks' values and the command that answers."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spaces.errors import UserError
from trainables.data.labels.blur import painted_shades
from trainables.data.labels.histogram import MaskFacts, recoded, value_shares, values_and_shares
from trainables.data.labels.reading import MaskReading, nearest
from trainables.data.labels.shades import CUT_OUT
from trainables.data.labels.values import (
    ALL,
    BACKGROUND_LABELS,
    IGNORED_LABELS,
    NODATA,
    NONE,
    WHITE,
    classes_in,
    index_of,
    shade_of,
)
from trainables.data.pairs import excerpt

_NO_CLASSES = BACKGROUND_LABELS | IGNORED_LABELS | {"0"}


@dataclass(frozen=True)
class Questions:
    reading: MaskReading
    masks: Sequence[MaskFacts]
    whole: MaskFacts  # All the masks as one.
    listed: MaskFacts  # The same with the values that the options speak of: without blur.
    clean: Sequence[int]
    command: Sequence[str]

    def ask(self, truth: bool) -> None:
        """Raise unless the reading is plain. Predictions may be empty, or all foreground."""
        if truth:
            self._check_given_values()
        if not self.reading.foreground:
            self._check_one_class(truth)
        if not truth:
            return
        foreground, ignored = self.reading.classify(self.whole)
        if not foreground.any() and not self.reading.chosen:
            if not self.whole.labels and not ignored.any():
                raise UserError(
                    f"All {len(self.masks)} masks are empty. Check that they are the right files."
                )
            raise self._refusal(f"All {len(self.masks)} masks are without foreground.")
        if not self.reading.foreground and not any(map(classes_in, self.whole.labels)):
            self._check_not_inverted(foreground)
        if (foreground | ignored).all():
            cause = "No background is left, so a model that marks everything would be perfect."
            if NODATA in self.reading.ignore:
                kept = ["--foreground", ",".join(self.reading.foreground or (ALL,))]
                cause += " If the pixels that are tagged as nodata are the background, say so."
                raise self._refusal(cause, [[*kept, "--ignore", NONE]])
            raise self._refusal(cause)

    def _check_given_values(self) -> None:
        reading, masks = self.reading, self.listed
        labels = np.array(masks.each_label())
        for flag, names in (("--foreground", reading.chosen), ("--ignore", reading.ignore)):
            for name in names:
                rows = reading.matches(masks.codes, masks.labels, (name,))
                # A value to ignore may well be absent, but an unknown name is a slip.
                if not rows.any() and (flag == "--foreground" or name in reading.names):
                    raise self._refusal(f"No mask holds {flag} {name}.")
                meanings = sorted(set(labels[rows]) - {""})
                if name in reading.names:
                    continue
                if len(set().union(*map(classes_in, meanings))) > 1:
                    raise self._refusal(
                        f"{name} is {excerpt(meanings)} in different masks, so give a name."
                    )
                if flag == "--foreground" and set(labels[rows]) <= BACKGROUND_LABELS:
                    raise self._refusal(f"--foreground {name} is the background of these masks.")
        cut_outs = sum(CUT_OUT in mask.remarks for mask in self.masks)
        if cut_outs and any(name.startswith("#") and name != "#ffffff" for name in reading.chosen):
            raise self._refusal(
                f"{cut_outs:,} masks hold so many colours on a transparent ground that they are "
                "read as cut-outs, in which no colour can be chosen. Save them on black."
            )
        if reading.white_is_zero == "stored" and "0" in reading.chosen:
            raise self._refusal(
                "--foreground 0 is the background of these masks: they are TIFF files that show 0 "
                "as white."
            )

    def _check_one_class(self, truth: bool) -> None:
        reading = self.reading
        if self.whole.lossy and reading.threshold == 1:
            cause = "The masks are JPEG files of near-black values, which JPEG does not keep apart."
            raise self._refusal(f"{cause} Export them again as PNG.")
        classes = self._classes(self.listed, replace(reading, white_is_zero=""))
        if len(classes) <= 1 or (self.clean and not truth):
            return
        if any(isinstance(each, str) for each in classes):
            raise self._refusal(f"The masks hold {len(classes):,} classes besides the background.")
        # One colour for each species is still one class to a mask.
        if several := sum(len(self._classes_of_one(mask)) > 1 for mask in self.masks):
            raise self._refusal(
                f"{several:,} of {len(self.masks):,} masks hold more than one class besides the "
                "background, and nothing says what the values mean."
            )

    def _classes_of_one(self, mask: MaskFacts) -> set[int | str]:
        if not self.clean:
            return self._classes(mask, self.reading)
        rows = mask.histogram[self.reading.classify(mask)[0]]
        painted = painted_shades(recoded(rows, shade_of(rows["code"]))) if len(rows) else []
        return set(nearest(np.array(painted, np.int64), np.array(self.clean[1:])).tolist())

    def _classes(self, mask: MaskFacts, reading: MaskReading) -> set[int | str]:
        found: set[int | str] = set()
        wanted = np.flatnonzero(reading.classify(mask)[0]).tolist()
        shades, labels = shade_of(mask.codes).tolist(), mask.each_label()
        for place in wanted:
            found.update(classes_in(labels[place]) or [shades[place]])
        return found

    def _check_not_inverted(self, foreground: np.ndarray) -> None:
        histogram = self.whole.histogram
        share = histogram["pixels"][foreground].sum() / histogram["pixels"].sum()
        # A crown that fills its frame still leaves the corners black.
        corners = histogram["corners"][foreground].sum() / (4 * len(self.masks))
        if share > (0.75 if corners < 0.25 else 0.5):
            by_index = (index_of(self.whole.codes) >= 0).any()
            raise self._refusal(
                f"{share:.0%} of the masks' area is not black, so they look inverted or have no "
                "black background.",
                [["--foreground", "black" if by_index else "0"], ["--foreground", ALL]]
                if (shade_of(self.listed.codes) == 0).any()
                else None,
            )

    def _refusal(self, cause: str, answers: list[list[str]] | None = None) -> UserError:
        lines = (shlex.join([*self.command, *answer]) for answer in answers or self._answers())
        return UserError(
            f"{cause} Their values and shares are {values_and_shares(self.listed)}. Say which to "
            "segment with --foreground V[,V..] or --foreground all, and which to leave out as "
            "unlabelled with --ignore V[,V..]. For example:\n    " + "\n    ".join(lines)
        )

    def _answers(self) -> list[list[str]]:
        shares = value_shares(self.listed)
        spoken_of = _NO_CLASSES | set(self.reading.ignore)
        classes = sorted(set(shares) - spoken_of, key=lambda name: (shares[name][1], name))
        if (
            len(classes) > 1 and shares[classes[-1]][1] > 0.5 and not self.listed.labels
        ):  # The background.
            classes.pop()
        ignored = [name for name in self.reading.ignore if name not in IGNORED_LABELS]
        kept = ["--ignore", ",".join(ignored)] if ignored else []
        answers = [["--foreground", name, *kept] for name in [*classes[:-3:-1], ALL]]
        if str(WHITE) in classes and len(classes) > 1:
            answers.append(["--foreground", ALL, "--ignore", ",".join([*ignored, str(WHITE)])])
        return answers
