"""Deriving a request's space from its data, and showing it."""

import textwrap
from dataclasses import replace

import yaml

from search.config.request import Request
from search.execution.hardware import reference_step_seconds
from spaces.auto import DataFacts, derive
from trainables.data.cache.store import room_bytes
from trainables.data.profile import DataProfile


def with_auto_space(request: Request, profile: DataProfile) -> Request:
    facts = DataFacts(
        photos=len(profile.training),
        shape=profile.photo_shape,
        shortest_side=profile.shortest_side,
        stroke_width=profile.stroke_width or 1,
        has_up=profile.has_up,
        pixels=profile.pixels,
        scored_pixels=profile.pixels - profile.training_pixels,
        room_bytes=room_bytes(),
        is_demo=request.data.is_demo,
    )
    settings = request.settings
    space, reasons = derive(facts, request.hardware(), settings, reference_step_seconds)
    if not (settings.trials or settings.time or settings.sampler == "grid"):
        settings = settings.model_copy(update={"trials": int(space.options["trials"])})
    return replace(request, settings=settings, space=space, reasons=reasons)


def space_text(request: Request) -> str:
    """A derived space as a space file, with its reasons as comments."""
    assert request.space is not None
    written = yaml.safe_dump(request.space.as_written(), sort_keys=False, default_flow_style=None)
    reasons = (
        textwrap.fill(text, 98, initial_indent="# ", subsequent_indent="#   ")
        for text in request.reasons
    )
    return "\n".join(["# The space, derived from the data and the hardware:", *reasons, written])
