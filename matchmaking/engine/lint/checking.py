"""Runs the rules on one definition, and lays what they find at the characters that were typed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

from matchmaking.classad import ClassAdSyntaxError, Span, parse
from matchmaking.engine.lint import (
    absences,
    calls,
    foregone,
    mismatches,
    names,
    ranks,
    units,
    values,
)
from matchmaking.engine.lint.demand import Demand, unmet_start
from matchmaking.engine.lint.findings import Finding, Fix
from matchmaking.engine.lint.reading import Problem, Reading, Role, Rule
from matchmaking.engine.lint.source import (
    Definition,
    Definitions,
    Origin,
    Part,
    Source,
    TooIntricateError,
)
from matchmaking.engine.lint.spelling import nearest
from matchmaking.engine.lint.syntax import syntax_problem
from matchmaking.engine.lint.vocabulary import Side, Vocabulary
from matchmaking.formats.macros import MacroError, Macros

# A longer expression is checked only for its syntax.
MAX_LENGTH = 20_000
MAX_OF_A_RULE = 10
# Characters and substitutions for one edit or file. Lint is advice, so the rest goes unchecked.
MAX_WORK = 150_000
ERRORS = ("syntax", "assignment", "macro")
RULES: tuple[Rule, ...] = (
    calls.failing_calls,
    names.unknown_attributes,
    values.impossible_values,
    mismatches.mixed_comparisons,
    mismatches.misused_text,
    mismatches.misused_operators,
    absences.undefined_comparisons,
    absences.undefined_operands,
    units.wrong_units,
    foregone.foregone_conclusions,
    ranks.blind_ranks,
    ranks.job_ranks,
)


class Found(NamedTuple):
    definition: Definition
    finding: Finding


@dataclass
class Checker:
    vocabulary: Vocabulary
    definitions: Definitions = field(default_factory=dict)
    macros: Macros | None = None
    preempts: bool = True
    work: int = 0

    def check(
        self, definition: Definition, role: Role, demand: Demand | None = None
    ) -> list[Found]:
        """What is wrong in the typed definitions that this one is made of, itself included."""
        if self.work > MAX_WORK:
            return []
        steps = self.macros.steps if self.macros else 0
        try:
            if self.macros:
                self.macros.lookup(definition.name)  # It is this that stops circles and runaways.
            source = Source(definition, self.definitions, self.macros)
        except MacroError as error:
            return macro_error(definition, error)
        except TooIntricateError:
            self.work += MAX_LENGTH
            return []
        finally:
            self.work += self.macros.steps - steps if self.macros else 0
        if not any(map(_typed, [source.root, *source.parts])):
            return []
        self.work += min(len(source.text), MAX_LENGTH)
        placed = (_placed(source, each) for each in self._problems(source, role, demand))
        return [*self._unset_macros(source), *filter(None, placed)]

    def _problems(self, source: Source, role: Role, demand: Demand | None) -> list[Problem]:
        if not source.text.strip():
            return []
        try:
            expr = parse(source.text, old_syntax=True)
        except ClassAdSyntaxError as error:
            return [syntax_problem(error)]
        if len(source.text) > MAX_LENGTH:
            return []
        settings = frozenset(self.definitions)
        reading = Reading(expr, source, role, self.vocabulary, settings, self.preempts)
        problems: list[Problem] = []
        for rule in RULES:
            # A sum of many hundred terms is too tall for the rules that follow arithmetic.
            with suppress(RecursionError):
                problems += islice(rule(reading), MAX_OF_A_RULE)
        if demand and not any(each.code in ("never-true", "quoted-name") for each in problems):
            problems += unmet_start(reading, demand)
        return problems

    def _unset_macros(self, source: Source) -> Iterator[Found]:
        for user in [source.root, *source.parts]:
            definition = _typed(user)
            if definition is None or definition.name.upper().startswith("RECIPE_"):
                continue
            for part in islice((it for it in user.parts if it.is_unset), MAX_OF_A_RULE):
                near = nearest(part.use[2:-1], (it.name for it in self.definitions.values()))
                fix = Fix(f"Write $({near})", f"$({near})") if near else Fix("Define it")
                message = f"{part.use[:80]} is not set, so it expands to nothing."
                yield _found(definition, Problem("unset-macro", part.typed, message, fix))


def lint_expression(text: str, side: Side, vocabulary: Vocabulary) -> list[Finding]:
    """For an expression on its own, with no macros, in which MY is a slot or a job."""
    role = Role("the expression", "value", side, "job" if side == "slot" else "slot")
    return in_order([it.finding for it in Checker(vocabulary).check(Definition("", text), role)])


def in_order(findings: list[Finding]) -> list[Finding]:
    """Each once, though a macro may be used in many places."""
    distinct = {(it.start, it.end, it.code): it for it in reversed(findings)}
    return [distinct[key] for key in sorted(distinct)]


def macro_error(definition: Definition, error: MacroError) -> list[Found]:
    message = f"This cannot be expanded: {error}."
    problem = Problem("macro", Span(0, len(definition.text)), message)
    return [_found(definition, problem)] if definition.origin is Origin.TYPED else []


def _typed(part: Part) -> Definition | None:
    return part.definition if part.definition and part.definition.origin is Origin.TYPED else None


def _placed(source: Source, problem: Problem) -> Found | None:
    """In the innermost typed definition that holds it; failing that, in one that it holds."""
    span, path = problem.span, source.path(problem.span)
    innermost = next(part.definition for part in reversed(path) if part.definition)
    if innermost.origin is Origin.GIVEN and problem.code not in ERRORS:
        return None
    fix = problem.fix
    wordy = replace(fix, replacement=None) if fix else None
    for depth, part in reversed(list(enumerate(path))):
        if definition := _typed(part):
            message = problem.message
            if inner := path[depth + 1 :]:
                message = f"In {inner[0].use[:80]}: {message}"
            is_exact = not inner and not any(each.meets(span) for each in part.parts)
            typed = part.typed_span(span)
            return _found(
                definition, Problem(problem.code, typed, message, fix if is_exact else wordy)
            )
    for part in path[-1].descendants():
        if (definition := _typed(part)) and (part.meets(span) or problem.code in ERRORS):
            message = f"In {innermost.name}: {problem.message}"
            return _found(
                definition, Problem(problem.code, Span(0, len(definition.text)), message, wordy)
            )
    return None


def _found(definition: Definition, problem: Problem) -> Found:
    code, (start, end), message, fix = problem
    finding = Finding(
        code, "error" if code in ERRORS else "warning", start, end, message, fix, definition.text
    )
    return Found(definition, finding)
