from matchmaking.models import Pool


def shares_sample(*, pool: Pool) -> None:
    """To come."""
