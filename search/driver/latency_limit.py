"""`--max-latency-ms` on a search: a network is timed before it trains, unless plainly slow."""

from spaces.candidate import Architecture
from spaces.catalog.compatibility import head_of
from spaces.catalog.rough_cost import rough_gflops

# Ten times what a fast CPU thread computes, as the rough count can be several times too high.
MOST_GFLOPS_PER_MS = 1.0


class LatencyLimit:
    def __init__(self, most_ms: float, photo: tuple[int, int]) -> None:
        self._most_ms, self._photo = most_ms, photo
        self._too_slow: set[Architecture] = set()

    def may_fit(self, architecture: Architecture) -> bool:
        """Instant. False only where timing would be a waste."""
        if rough_gflops(architecture, self._photo) > MOST_GFLOPS_PER_MS * self._most_ms:
            return False
        return not any(_contains(architecture, slow) for slow in self._too_slow)

    def fits(self, architecture: Architecture) -> bool:
        """Takes a second or so. Raises `UserError` for a network that cannot be exported."""
        if self.latency_ms(architecture) > self._most_ms:
            self._too_slow.add(architecture)
        return architecture not in self._too_slow

    def latency_ms(self, architecture: Architecture) -> float:
        from trainables.inference.export.latency import latency_ms

        return latency_ms(architecture, self._photo)


def _contains(larger: Architecture, smaller: Architecture) -> bool:
    """Whether it is the same kind of network, with at least the size, width and depth."""
    kinds = {(own.head, own.backbone, not own.scale) for own in (larger, smaller)}
    return (
        len(kinds) == 1
        and larger.size >= smaller.size
        and larger.decoder_width >= smaller.decoder_width
        and len(head_of(larger).reads) >= len(head_of(smaller).reads)
    )
