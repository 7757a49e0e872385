from pydantic import Field

from matchmaking.engine.recipes.recipe import LONGEST_SECONDS, Part, Recipe


class WholeMachine(Recipe):
    """Jobs ask for cores, a socket or a machine, and a big job never starves behind small ones."""

    name = "whole-machine"
    title = "Core, socket or whole machine"
    pool_options = ("reservation_delay",)

    reservation_delay: int | None = Field(
        600,
        ge=0,
        le=LONGEST_SECONDS,
        title="Seconds before a reservation",
        description="How long small jobs may block a big one before room is kept. 0 is never.",
    )
    cores_per_socket: int | None = Field(
        None,
        ge=1,
        le=4096,
        title="Cores in a socket",
        description="Leave it empty to use what each agent found.",
    )

    def part(self) -> Part:
        numbers = {
            "RESERVATION_DELAY": self.reservation_delay,
            "CORES_PER_SOCKET": self.cores_per_socket,
        }
        return Part(sets={name: str(it) for name, it in numbers.items() if it is not None})
