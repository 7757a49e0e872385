"""How past usage becomes a submitter's priority."""

BEST_REAL_PRIORITY = 0.5


def decayed_priority(real: float, mean_usage: float, seconds: float, half_life: float) -> float:
    """The real priority after holding `mean_usage` of slot weight for `seconds`."""
    kept: float = 0.5 ** (seconds / half_life)
    return max(BEST_REAL_PRIORITY, kept * real + (1 - kept) * mean_usage)
