"""Short forms that write ordinary settings. docs/recipes.md says how they combine."""

from matchmaking.engine.recipes.desktop import Desktop
from matchmaking.engine.recipes.fill_order import FillOrder
from matchmaking.engine.recipes.platforms import Platforms
from matchmaking.engine.recipes.priority import Priority
from matchmaking.engine.recipes.recipe import Recipe
from matchmaking.engine.recipes.short_lane import ShortLane
from matchmaking.engine.recipes.whole_machine import WholeMachine

RECIPES: dict[str, type[Recipe]] = {
    each.name: each for each in (Platforms, WholeMachine, FillOrder, ShortLane, Priority, Desktop)
}
