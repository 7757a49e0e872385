from matchmaking.models import Pool


def history_expire(*, pool: Pool) -> None:
    """To come."""
