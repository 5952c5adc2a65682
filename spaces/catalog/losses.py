"""The values that a space's `loss` and `topology_loss` keys take."""

LOSSES = ["bce_dice", "dice", "bce", "log_cosh_dice"]  # `add_loss` appends the users' own.
TOPOLOGY_LOSSES = ("none", "cl_dice", "skeleton_recall")


def soft_skeleton_layers(side: int) -> int:
    """Strokes get wider in pixels as the resolution grows, and each layer costs the same."""
    return min(max(side // 32, 3), 10) + 1
