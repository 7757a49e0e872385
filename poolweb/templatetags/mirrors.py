"""How old a mirror's data are, which each of its pages says."""

from django import template

from matchmaking.models import Pool

register = template.Library()

MOST_NAMED = 3


@register.simple_tag
def mirror_age(pool: Pool) -> dict[str, object]:
    daemons = list(pool.daemons.all())
    stale = [each for each in daemons if each.is_stale]
    return {
        "stale": stale[:MOST_NAMED],
        "more": len(stale[MOST_NAMED:]),
        "read_at": min((each.read_at for each in daemons if each.read_at), default=None),
    }
