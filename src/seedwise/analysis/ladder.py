"""Adding seeds until a comparison is settled: when to look, and what a look may conclude.

The looks' levels add up to 5%, so all their intervals hold together, however the looks depend on
one another. They do depend strongly, since the noise of the examples is common to all.
"""

from seedwise.analysis.intervals import ALPHA, Difference, Level

_RUNGS = (3, 5, 10, 20, 30)
_LAST_LEVEL = 0.03


def levels(most: int) -> dict[int, Level]:
    """By each look's number of seeds a side.

    A few seeds that happen to agree seem to leave only the examples' noise, with its many degrees
    of freedom. So far out in the tail that doubles the false verdicts, and so an early look counts
    no more degrees of freedom than its seeds have.
    """
    early = [seeds for seeds in _RUNGS if seeds < most]
    if not early:
        return {most: Level(ALPHA)}
    share = (ALPHA - _LAST_LEVEL) / len(early)
    return {**{n: Level(share, 2 * (n - 1)) for n in early}, most: Level(_LAST_LEVEL)}


def verdict(found: Difference, sign: int, margin: float) -> str:
    """From the interval at a look's level. Times `sign`, a positive difference favours A."""
    if found.low > 0 or found.high < 0:
        return "better" if sign * found.value > 0 else "worse"
    return "equivalent" if -margin < found.low and found.high < margin else "inconclusive"
