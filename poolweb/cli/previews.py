"""The review of an edit, for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from matchmaking.formats.wording import counted
from poolweb.cli.terminal import printable

ROWS_SHOWN = 20
NO_EFFECT = "No job would start, stop or lose its machines because of this."

_Part = Mapping[str, Any]


def describe(preview: _Part) -> str:
    """Takes a Preview in the API's form. Its warnings are the caller's to print."""
    effects = [line for effect in preview["effects"] for line in _effect(effect)]
    reservations = [
        f"{counted(each['cpus'], 'core')} on {each['slot']} for {each['job']} of {each['user']}"
        for each in preview["reservations"]
    ]
    users = [
        f"{each['user']}: {each['before']:,} -> {each['after']:,} "
        f"({each['after'] - each['before']:+,})"
        for each in preview["users"]
    ]
    lines = [
        *(effects or [NO_EFFECT]),
        *_section("Reservations that would be made", reservations),
        *_section("Slots held after the next cycle", users),
        *(line for order in preview["rank_orders"] for line in _order(order)),
    ]
    if others := preview["ranks_not_shown"]:
        lines.append(f"RANK also changes on {counted(others, 'slot')} not shown here.")
    return "\n".join(map(printable, lines))


def _effect(effect: _Part) -> Iterator[str]:
    heading, groups = f"{effect['title']}: {counted(effect['count'], 'job')}", effect["groups"]
    named = [" ".join(group["jobs"] + ["..."] * bool(group["more"])) for group in groups]
    if len(groups) == 1:
        yield f"{heading} ({named[0]})"
        yield from (f"  {group['why']}" for group in groups if group["why"])
        return
    yield heading
    yield from (f"  {jobs}: {group['why']}" for jobs, group in zip(named, groups, strict=True))
    if effect["more"]:
        yield f"  and {effect['more']:,} more"


def _section(title: str, rows: Sequence[str]) -> Iterator[str]:
    if rows:
        yield from ("", f"{title}:", *(f"  {row}" for row in rows[:ROWS_SHOWN]))
    if len(rows) > ROWS_SHOWN:
        yield f"  and {len(rows) - ROWS_SHOWN:,} more"


def _order(order: _Part) -> Iterator[str]:
    machines = ", ".join(order["machines"]) + f" and {order['more']:,} more" * bool(order["more"])
    same = " (the order stays the same)" * order["is_unchanged"]
    yield from ("", f"How {machines} would rank today's jobs{same}:")
    width = max(len(tier["rank"]) for tier in order["before"] + order["after"])
    for side, caption in ("before", "Without the edit"), ("after", "With the edit"):
        yield f"  {caption}, on {order['slot']}"
        for tier in order[side]:
            examples = map("{} of {}".format, tier["jobs"], tier["owners"])
            jobs = counted(tier["count"], "job")
            yield f"    {tier['rank']:>{width}}  {jobs}, such as {', '.join(examples)}"
