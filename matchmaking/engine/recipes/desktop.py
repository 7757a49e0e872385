from typing import Literal

from pydantic import Field

from matchmaking.engine.recipes.joins import Join
from matchmaking.engine.recipes.recipe import Part, Recipe

LONGEST_MINUTES = 10**6


class Desktop(Recipe):
    """Lend an office machine while its owner is away."""

    name = "desktop"
    title = "Desktop: only when idle"

    idle_minutes: int = Field(
        15,
        ge=1,
        le=LONGEST_MINUTES,
        title="Minutes with no keyboard or mouse",
        description="After that the owner counts as away.",
    )
    owner_load: float = Field(
        0.3,
        ge=0,
        le=4096,
        title="Most load from the owner's programs",
        description="In cores. Above it, no job starts.",
    )
    on_return: Literal["suspend", "evict", "finish"] = Field(
        "suspend",
        title="When the owner is back, running jobs",
        description="A machine that cannot suspend jobs evicts them.",
    )
    suspend_minutes: int = Field(
        10,
        ge=1,
        le=LONGEST_MINUTES,
        title="Minutes that a job stays suspended",
        description="Then it goes back to the queue. It continues if the owner has been gone for "
        "half that time.",
    )

    def part(self) -> Part:
        away, back, leaves = (self.macro(it) for it in ("AWAY", "BACK", "LEAVES"))
        sets = {
            away: f"(MY.KeyboardIdle > {60 * self.idle_minutes}"
            f" && MY.TotalLoadAvg - MY.TotalCondorLoadAvg <= {self.owner_load})"
        }
        joins = {"START": (Join.AND, f"$({away})"), "IS_OWNER": (Join.OR, f"!$({away})")}
        if self.on_return == "finish":
            return Part(sets, joins)
        sets[back] = "(MY.KeyboardIdle < 60)"
        if self.on_return == "evict":
            sets[leaves] = f"$({back})"
            joins["WANT_SUSPEND"] = (Join.AND, f"!$({back})")
        else:
            sets[leaves] = (
                f'(MY.Activity == "Suspended" && $(ActivityTimer) > {60 * self.suspend_minutes}'
                f" || $({back}) && !MY.HasSuspension)"
            )
            gone = max(60, 30 * self.suspend_minutes)
            joins |= dict.fromkeys(("WANT_SUSPEND", "SUSPEND"), (Join.OR, f"$({back})"))
            joins["CONTINUE"] = (Join.AND, f"(MY.KeyboardIdle >= {gone})")
        joins["PREEMPT"] = (Join.OR, f"$({leaves})")
        joins["MAXJOBRETIREMENTTIME"] = (Join.TIMES, f"ifThenElse($({leaves}), 0, 1)")
        return Part(sets, joins)
