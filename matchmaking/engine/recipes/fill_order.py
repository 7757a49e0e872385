from typing import Literal

from pydantic import Field

from matchmaking.engine.recipes.recipe import Part, Recipe

IS_IDLE = "(MY.RemoteOwner =?= undefined)"
CORES_IN_USE = "(MY.TotalSlotCpus - MY.Cpus)"
# Neither counts a slot's size, so a machine's first slot is first however large it is.
PREFERENCES = {
    "width-first": f"-(MY.SlotID + MY.TotalSlots * {CORES_IN_USE})",
    "depth-first": CORES_IN_USE,
}


class FillOrder(Recipe):
    """Spread jobs over the machines, or fill one machine before the next."""

    name = "fill-order"
    title = "Fill order"
    suits_a_machine = False

    order: Literal["width-first", "depth-first"] = Field(
        "width-first",
        title="Order",
        description="Width-first takes every machine's first slot before any second slot. "
        "Either way the fastest machine goes first.",
    )

    def part(self) -> Part:
        place = self.macro("PLACE")
        rank = f"1e12 * (MY.Rank ?: 0) + 1e9 * $({place}) + (MY.KFlops ?: 0)"
        return Part(
            sets={
                place: PREFERENCES[self.order],
                "NEGOTIATOR_PRE_JOB_RANK": f"ifThenElse({IS_IDLE}, 1, 0)",
                "NEGOTIATOR_POST_JOB_RANK": f"{IS_IDLE} * ({rank})",
            }
        )
