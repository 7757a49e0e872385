"""Memory and disk in the wrong unit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from matchmaking.classad import Binary, Call, Expr, without_parens
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.reading import Problem, Reading, both_ways
from matchmaking.engine.lint.standard import DISK_UNITS, GB, KB, MB, UNITS

UNIT_NAMES = {1: "bytes", KB: "KB", MB: "MB", GB: "GB", 2**40: "TB", 2**50: "PB"}
# A figure this small was meant in a larger unit, and one this large in a smaller.
FEW_MB, FEW_KB = 64, 1000
TOO_MUCH_MEMORY, TOO_MUCH_DISK = 2_000_000 * MB, 2**50


class Amount(NamedTuple):
    name: str  # of the attribute that it is reckoned from
    unit: float  # bytes in one


def wrong_units(reading: Reading) -> Iterator[Problem]:
    if reading.role.purpose == "memory":
        yield from _figure(reading, Amount(reading.role.name, MB), without_parens(reading.expr))
    for node in reading.comparisons:
        left, right = _amount(reading, node.left), _amount(reading, node.right)
        if left and right:
            yield from _mixed(reading, node, left, right)
        for subject, _, other in both_ways(node):
            if amount := _amount(reading, subject):
                yield from _figure(reading, amount, other)


def _amount(reading: Reading, node: Expr) -> Amount | None:
    node = without_parens(node)
    if (meaning := reading.meaning(node)) and meaning.key in UNITS:
        return Amount(meaning.term.name, UNITS[meaning.key])
    if isinstance(node, Call) and node.key in ("int", "real", "floor", "ceiling") and node.args:
        return _amount(reading, node.args[0])
    if not isinstance(node, Binary) or node.op not in ("+", "-", "*", "/", "?:"):
        return None
    left, right = _amount(reading, node.left), _amount(reading, node.right)
    if node.op not in ("*", "/"):
        return left or right
    amount, other = (left, node.right) if left or node.op == "/" else (right, node.left)
    factor, divisor = reading.number(other), reading.meaning(other)
    if amount and node.op == "/" and divisor and divisor.key.endswith("cpus"):
        return amount
    if amount is None or not factor or not 0 < factor < math.inf:
        return None
    return amount._replace(unit=amount.unit * factor if node.op == "/" else amount.unit / factor)


def _mixed(reading: Reading, node: Binary, left: Amount, right: Amount) -> Iterator[Problem]:
    is_alike = (left.name.lower() in DISK_UNITS) == (right.name.lower() in DISK_UNITS)
    (small, _), (large, operand) = sorted(
        [(left, node.left), (right, node.right)], key=lambda each: each[0].unit
    )
    if not is_alike or large.unit < 500 * small.unit:
        return
    first, second = (UNIT_NAMES[UNITS[each.name.lower()]] for each in (left, right))
    message = f"{left.name} is in {first} and {right.name} in {second}, so this is far out."
    if first != second and large.unit < 2000 * small.unit:
        scaled = f"({reading.text(operand)}) * 1024"
        yield Problem("wrong-unit", operand.span, message, Fix("Multiply by 1024", scaled))
    else:
        yield Problem("wrong-unit", node.span, message, Fix("Bring both sides to one unit"))


def _figure(reading: Reading, amount: Amount, node: Expr) -> Iterator[Problem]:
    figure = reading.number(node)
    if figure is None or not 1 < figure < 2**63 or amount.unit not in (KB, MB):
        return
    size, is_disk = figure * amount.unit, amount.name.lower() in DISK_UNITS
    largest = reading.vocabulary.slot["totalmemory"].largest * MB
    limit = TOO_MUCH_DISK if is_disk else max(TOO_MUCH_MEMORY, 2 * largest)
    if figure <= (FEW_MB if amount.unit == MB else FEW_KB):
        meant = GB if figure <= FEW_MB or is_disk else MB
    elif size >= limit:
        meant = KB if amount.unit == MB and figure * KB < 256 * GB else 1
    else:
        return
    right = round(figure * meant / amount.unit)
    message = f"{amount.name} is in {UNIT_NAMES[int(amount.unit)]}, so this is {_size(size)}."
    fix = Fix(f"For {_size(figure * meant)}, write {right}", str(right))
    yield Problem("wrong-unit", node.span, message, fix)


def _size(size: float) -> str:
    unit = max(each for each in UNIT_NAMES if each <= max(size, 1))
    return f"{size / unit:.4g} {UNIT_NAMES[unit]}"
