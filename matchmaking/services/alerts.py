from matchmaking.models import Pool


def alerts_raise(*, pool: Pool) -> None:
    """To come."""
