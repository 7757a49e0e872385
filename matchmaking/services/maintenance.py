from matchmaking.models import Pool


def maintenance_advance(*, pool: Pool) -> None:
    """To come."""
