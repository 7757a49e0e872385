"""The demo's settings: the recipes as an admin would apply them, with short waits."""

from collections.abc import Mapping, Sequence

from matchmaking.models import Pool, User
from matchmaking.services.policy.edits import policy_apply
from matchmaking.services.policy.recipes import recipe_apply
from poolweb.demo.fleet import DESKTOP, named

PACE = {"POLLING_INTERVAL": "20", "NEGOTIATOR_INTERVAL": "30"}
WHOLE_POOL = (None,)
RECIPES: Sequence[tuple[str, Mapping[str, object], Sequence[str | None]]] = (
    ("whole-machine", {"reservation_delay": 30}, WHOLE_POOL),
    ("fill-order", {"order": "width-first"}, WHOLE_POOL),
    ("priority", {}, WHOLE_POOL),
    ("short-lane", {"seconds": 300}, named("lane")),
    ("desktop", {"idle_minutes": 5}, named(DESKTOP)),
)


def policy_write(pool: Pool, admin: User) -> None:
    policy_apply(actor=admin, pool=pool, changes=PACE, comment="The demo's pace.", confirmed=True)
    for name, options, machines in RECIPES:
        for machine in machines:
            recipe_apply(
                actor=admin, pool=pool, name=name, options=options, machine=machine, confirmed=True
            )
