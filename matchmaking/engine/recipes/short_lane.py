import re

from pydantic import Field, field_validator

from matchmaking.engine.recipes.joins import Join
from matchmaking.engine.recipes.recipe import LONGEST_SECONDS, USER_OR_GROUP, Part, Recipe


class ShortLane(Recipe):
    """Keep part of each machine for short jobs, or for named users. Nobody is evicted for them."""

    name = "short-lane"
    title = "A lane for short jobs"

    slots: int = Field(
        1,
        ge=1,
        le=4096,
        title="Slots in the lane",
        description="Each machine's last slots, or that many cores of a machine that is one "
        "partitionable slot. A machine with no more than that has no lane.",
    )
    seconds: int = Field(
        600,
        ge=1,
        le=LONGEST_SECONDS,
        title="Longest run, in seconds",
        description="A job declares its own with +ExpectedRuntime, and is held if it overstays.",
    )
    memory_mb: int = Field(
        512,
        ge=0,
        le=2**20,
        title="Memory for each, in MB",
        description="Kept with each core of the lane, on a machine that is one partitionable slot.",
    )
    users: str = Field(
        "",
        title="Or only for these users",
        description="Their jobs may then use the lane for any time, and nobody else's may.",
    )
    admits_whole_machine_jobs: bool = Field(
        True,
        title="A job that asks for a whole machine gets its lane too",
        description="Otherwise a long one cannot run on a machine that has a lane.",
    )

    @field_validator("users")
    @classmethod
    def _names(cls, text: str) -> str:
        names = re.findall(r"[^\s,]+", text)
        for name in names:
            if not re.fullmatch(USER_OR_GROUP, name):
                raise ValueError(f"{name[:40]!r} is not a user's name")
        return ", ".join(names)

    def part(self) -> Part:
        lane, shared = self.macro("IS_LANE"), self.macro("IS_SHARED")
        sets = {
            lane: f"(MY.TotalSlots > {self.slots} && MY.SlotID > MY.TotalSlots - {self.slots})",
            shared: '(MY.TotalSlots == 1 && MY.SlotType != "Static"'
            f" && MY.TotalCpus > {self.slots})",
        }
        # On a shared machine, the lane is its last free cores and the jobs that may have had them.
        fits = (
            f"(MY.Cpus > {self.slots} && TARGET.RequestCpus <= MY.Cpus - {self.slots}"
            f" && TARGET.RequestMemory <= MY.Memory - {self.slots * self.memory_mb})"
        )
        if self.admits_whole_machine_jobs:
            fits += " || TARGET.RequestCpus >= MY.TotalCpus"
        beside = f'ifThenElse(MY.SlotType == "Dynamic", !({self._has_admitted()}), {fits})'
        outside = f"ifThenElse($({shared}), {beside}, !$({lane}))"
        joins = {"START": (Join.AND, f"({outside} || {self._admits()})")}
        if self.users:
            return Part(sets, joins)
        sets["RESERVATION_BACKFILL"] = self._admits()
        overstayed = self.macro("OVERSTAYED")
        sets[overstayed] = (
            f'((MY.Activity == "Busy" || MY.Activity == "Retiring")'
            f" && time() - MY.EnteredCurrentActivity > {self.seconds}"
            f" && ($({lane}) || $({shared})) && {self._has_admitted()})"
        )
        return Part(sets, joins | self._hold(f"$({overstayed})"))

    def _admits(self) -> str:
        if self.users:
            return f'stringListIMember(TARGET.Owner, "{self.users}")'
        return f"TARGET.ExpectedRuntime <= {self.seconds}"

    def _has_admitted(self) -> str:
        """The same of the slot's present job."""
        if self.users:
            return f'stringListIMember(splitUserName(MY.RemoteOwner)[0], "{self.users}")'
        return f"(MY.RemoteExpectedRuntime <= {self.seconds}) =?= true"

    def _hold(self, overstayed: str) -> dict[str, tuple[Join, str]]:
        reason = (
            f"it ran for over {self.seconds} seconds in the lane for short jobs. "
            "Raise its ExpectedRuntime, then release it."
        )
        return {
            "PREEMPT": (Join.OR, overstayed),
            "WANT_HOLD": (Join.OR, overstayed),
            "WANT_HOLD_REASON": (
                Join.IF_DEFINED,
                f'ifThenElse({overstayed}, "{reason}", undefined)',
            ),
            "WANT_SUSPEND": (Join.AND, f"!{overstayed}"),
            "MAXJOBRETIREMENTTIME": (Join.TIMES, f"ifThenElse({overstayed}, 0, 1)"),
        }
