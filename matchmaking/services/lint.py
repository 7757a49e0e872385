"""Lint against a pool's real attributes."""

from collections.abc import Mapping

from matchmaking.classad import ClassAdSyntaxError, parse
from matchmaking.engine.lint import Finding, Side, Term, Vocabulary
from matchmaking.models import Pool, User


def pool_vocabulary(*, pool: Pool, reader: User) -> Vocabulary:
    slot = Term("Arch", "text", "The kind of CPU.", ('"X86_64"',))
    return Vocabulary({"arch": slot}, {"requestmemory": Term("RequestMemory", "number")})


def policy_lint(
    *,
    actor: User,
    pool: Pool,
    changes: Mapping[str, str | None],
    machine: str | None = None,
    group: str | None = None,
) -> dict[str, list[Finding]]:
    """By setting, for those that have any."""
    found = {
        name: expression_lint(actor=actor, pool=pool, text=text, side="slot")
        for name, text in changes.items()
        if text and "$" not in text and name.upper() in ("START", "RANK")
    }
    return {name: findings for name, findings in found.items() if findings}


def expression_lint(*, actor: User, pool: Pool, text: str, side: Side) -> list[Finding]:
    try:
        parse(text, old_syntax=True)
    except ClassAdSyntaxError as error:
        end = min(len(text), error.offset + 1)
        return [Finding("syntax", "error", error.offset, end, f"{error.message}.", None, text)]
    return []
