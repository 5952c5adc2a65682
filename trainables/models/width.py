"""How `decoder_width` turns into a number of channels."""


def scaled(channels: int, width: float, multiple: int = 4) -> int:
    """`channels` times `width`, to the nearest positive multiple."""
    return multiple * max(1, round(channels * width / multiple))
