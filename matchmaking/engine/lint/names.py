"""Names that mean nothing, or not what was meant."""

from collections.abc import Iterator

from matchmaking.classad import (
    Attribute,
    Binary,
    Call,
    Literal,
    Select,
    unparse,
    walk,
    without_parens,
)
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import COMPARISONS, Problem, Reading, both_ways, outcome
from matchmaking.engine.lint.spelling import nearest, slip_of
from matchmaking.engine.lint.standard import CHOICES
from matchmaking.engine.lint.vocabulary import Side
from matchmaking.engine.settings.checks import NEGOTIATOR_EXPRESSIONS

NOUNS = {"slot": "machine", "job": "job"}
# Their first argument is read in the ads that the second one lists.
IN_OTHER_ADS = ("countmatches", "evalineachcontext")


def unknown_attributes(reading: Reading) -> Iterator[Problem]:
    calls = (it for it in reading.nodes if isinstance(it, Call) and it.key in IN_OTHER_ADS)
    elsewhere = {id(node) for call in calls for each in call.args[:1] for node in walk(each)}
    for node in reading.attributes:
        if id(node) in elsewhere:
            continue
        if is_meant_as_text(reading, node):
            yield _unquoted(reading, node)
        elif reading.meaning(node) is None and (problem := _unknown(reading, node)):
            yield problem


def is_meant_as_text(reading: Reading, node: Attribute) -> bool:
    """As in `State == 'Owner'` or `OpSys == LINUX`."""
    if node.scope:
        return False
    is_quoted, meaning = reading.text(node).startswith("'"), reading.meaning(node)
    parent = reading.parent(node)
    if not isinstance(parent, Binary) or parent.op not in COMPARISONS:
        return is_quoted and meaning is None
    other = next(other for own, _, other in both_ways(parent) if own is node)
    if is_quoted:
        is_second = without_parens(parent.right) is node
        is_text = reading.type_of(other) == "text" or (is_second and isinstance(other, Attribute))
        return meaning is None or (is_text and not isinstance(other, Literal))
    compared = reading.meaning(other)
    if compared is None or compared.term.type != "text":
        return False
    if meaning:
        is_choice = any(node.key == it.lower() for each in CHOICES.values() for it in each)
        return is_choice and compared.key in CHOICES
    is_value = node.key in map(str.lower, compared.term.texts)
    is_setting = node.key in reading.settings
    return is_value or not (is_setting or slip_of(node.name, _names(reading, reading.sides(node))))


def _unquoted(reading: Reading, node: Attribute) -> Problem:
    text = unparse(node.name, old_syntax=True)
    is_quoted = reading.text(node).startswith("'")
    cause = "Single quotes name an attribute" if is_quoted else "A bare word names an attribute"
    return Problem(
        "single-quotes" if is_quoted else "bare-text",
        node.span,
        f"{cause}, so this reads the attribute {node.name[:60]} and not the text {text[:60]}.",
        Fix(f"Write {text[:60]}", text),
    )


def _unknown(reading: Reading, node: Attribute) -> Problem | None:
    sides, role = reading.sides(node), reading.role
    if problem := _misplaced(reading, node, sides):
        return problem
    if role.my == "slot" and "slot" in sides and node.key in reading.settings:
        return Problem(
            "unknown-attribute",
            node.span,
            f"{node.name} is a setting, but no attribute of the slot, so it is undefined here.",
            Fix(f"Write $({node.name}), or list it in STARTD_ATTRS", f"$({node.name})"),
        )
    names = _names(reading, sides)
    if isinstance(reading.parent(node), Select) and not node.scope:
        names = ["TARGET", "MY", *names]
    near = slip_of(node.name, names)
    is_unseen = "slot" in sides and _machines_may_have_more(reading)
    if not near and (is_unseen or reading.is_guarded(node)):
        return None
    near = near or nearest(node.name, names)
    who = " or ".join(NOUNS[side] for side in sides) or "ad"
    name = node.name[:60]
    is_sure = reading.vocabulary.seen.issuperset(sides)
    fact = f"No {who} has {name}" if is_sure else f"{name} is no standard attribute of a {who}"
    effect = "" if reading.is_guarded(node) else f" Where the result rests on it, {outcome(role)}."
    if near:
        fix = Fix(f"Write {near}", f"{node.prefix}.{near}" if node.prefix else near)
    else:
        fix = Fix(f"Define it, or allow for its absence with ({reading.shown(node)} ?: a default)")
    message = f"{fact}, so it is undefined{'' if is_sure else ' unless something sets it'}.{effect}"
    return Problem("unknown-attribute", node.span, message, fix)


def _machines_may_have_more(reading: Reading) -> bool:
    """With no pool, only a machine's own config tells its attributes; scripts add more."""
    is_elsewhere = reading.role.my == "job" or reading.role.name in NEGOTIATOR_EXPRESSIONS
    has_scripts = "startd_cron_joblist" in reading.settings
    return "slot" not in reading.vocabulary.seen and (is_elsewhere or has_scripts)


def _misplaced(reading: Reading, node: Attribute, sides: list[Side]) -> Problem | None:
    """An attribute of one ad, asked of the other."""
    role = reading.role
    if node.key in ("job", "slot") and isinstance(reading.parent(node), Select):
        scope = "MY" if node.key == role.my else "TARGET"
        message = f"{node.name} names no ad, so this is undefined."
        return Problem("wrong-side", node.span, message, Fix(f"Write {scope}", scope))
    every: tuple[Side, ...] = ("slot", "job")
    for side in every:
        term = reading.term(side, node.name)
        # One site's own name may well be meant for both sides: MY.Project =?= TARGET.Project.
        if side in sides or term is None or (not term.is_standard and _is_paired(reading, node)):
            continue
        fact = f"{term.name} is the {NOUNS[side]}'s attribute"
        if side not in (role.my, role.target):
            message = f"{fact}, and {role.name} sees only the job, so it is undefined."
            return Problem("wrong-side", node.span, message, Fix("Use an attribute of the job"))
        right = f"{'MY' if side == role.my else 'TARGET'}.{term.name}"
        message = f"{fact}, so {reading.shown(node)} is undefined."
        return Problem("wrong-side", node.span, message, Fix(f"Write {right}", right))
    return None


def _is_paired(reading: Reading, node: Attribute) -> bool:
    twins = (it for it in reading.attributes if it.key == node.key and it.scope != node.scope)
    return reading.is_guarded(node) or any(twins)


def _names(reading: Reading, sides: list[Side]) -> list[str]:
    return [term.name for side in sides for term in reading.vocabulary.of(side).values()]
