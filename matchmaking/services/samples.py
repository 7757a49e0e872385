from matchmaking.models import Pool


def sample_take(*, pool: Pool) -> None:
    """To come."""
