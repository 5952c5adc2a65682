"""What of a space can be trained, and whether it suits the data."""

import logging
from typing import Any

from spaces.candidate import Size, size_title
from spaces.catalog.backbones import backbone_row
from spaces.errors import UserError
from spaces.keys import architecture_of
from spaces.space import SHAPE_KEYS, Space
from trainables.data.profile import DataProfile
from trainables.models.cost.flops import count

logger = logging.getLogger(__name__)

LEAST_SURVIVAL = 0.5


def check_space(space: Space, workers: int) -> None:
    """Refuse a space in which nothing works, and say which of its choices never do."""
    working: set[tuple[str, Any]] = set()
    reasons: dict[tuple[str, Any], str] = {}
    built = set()
    for chosen in space.shapes():
        reason, params = space.why_not(chosen, workers), space.complete(chosen)
        backbone = params.get("backbone")
        if not reason and backbone and backbone not in built and not backbone_row(backbone).tested:
            from trainables.models.network import check_backbone

            check_backbone(backbone)
            architecture = architecture_of(params)
            try:
                count(architecture, (architecture.side, architecture.side))
                built.add(backbone)
            except UserError as error:
                reason = str(error).rstrip(".")
        choices = [(key, params[key]) for key in SHAPE_KEYS if key in params]
        if reason:
            reasons = dict.fromkeys(choices, reason) | reasons
        else:
            working.update(choices)
    if not working:
        raise UserError(f"Nothing in the space can be trained: {next(iter(reasons.values()))}.")
    for (key, value), reason in reasons.items():
        if (key, value) not in working:
            if key == "crop":  # Unlike a pair that does not fit, it can only be a slip.
                raise UserError(f"No model of the space can train on crops of {value}: {reason}.")
            logger.info(f"The {key} {value} is left out: {reason}.")


def usable_sizes(space: Space) -> list[Size]:
    """The scales and the resolutions that some candidate has."""
    usable = (chosen for chosen in space.shapes() if not space.why_not(chosen))
    return sorted({architecture_of(space.complete(chosen)).size for chosen in usable})


def check_scales(space: Space, profile: DataProfile) -> None:
    side = profile.shortest_side
    for size in usable_sizes(space):
        if isinstance(size, float) and side * size < 1:
            raise UserError(
                f"A scale of {size:g} leaves no pixels of a photo with a side of {side}. A scale "
                "is a share of the photo's own size, such as 0.5."
            )


def erasure_warning(space: Space, profile: DataProfile, thin: tuple[int, bool]) -> str | None:
    """What to tell a user whose space loses most thin pixels even at its largest size."""
    width, thin_enough = thin
    sizes = usable_sizes(space)
    largest = {max(size for size in sizes if type(size) is kind) for kind in set(map(type, sizes))}
    survival = profile.thin_survival(list(largest), width) if thin_enough else {}
    kept = {size: share for size, share in survival.items() if share is not None}
    if not kept or kept[best := max(kept, key=kept.__getitem__)] >= LEAST_SURVIVAL:
        return None
    return (
        f"The space erases most thin parts: even at {size_title(best)}, only {kept[best]:.0%} of "
        "their pixels survive resizing. Leave --space out, or give the space a higher `scale`."
    )
