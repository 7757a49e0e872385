"""Checking settings and expressions, and the attributes that they may read."""

from dataclasses import asdict
from typing import Literal

from ninja import Field, Router, Schema

from matchmaking.engine.lint import Finding, Side
from matchmaking.services.policy.lint import expression_lint, policy_lint, pool_vocabulary
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["policy"])


class OfferedFix(Schema):
    label: str
    replacement: str | None = Field(description="To take the place of the finding's characters")
    recipe: str | None = Field(description="The name of a recipe that does what was meant")


class LintFinding(Schema):
    code: str
    severity: Literal["error", "warning"]
    start: int = Field(description="In characters of the text as it was sent, from 0")
    end: int
    message: str
    fix: OfferedFix | None


class PlacedFinding(LintFinding):
    name: str
    text: str = Field(description="The command's value, which `start` and `end` count in")
    file: str
    line: int
    column: int


class SettingsToLint(Schema):
    changes: dict[str, str | None] = Field(description="As in an edit of policy")
    machine: str | None = None
    group: str | None = None
    slot: int | None = None


class ExpressionToLint(Schema):
    text: str
    side: Side = Field("job", description="The ad that MY stands for")


class KnownAttribute(Schema):
    name: str
    type: str
    description: str
    values: list[str] = Field(description="The commonest, as ClassAd text")


@router.post("pools/{pool}/lint/settings")
def lint_settings(
    request: UserRequest, pool: str, edit: SettingsToLint
) -> dict[str, list[LintFinding]]:
    """The findings by setting. Nothing is saved."""
    found = policy_lint(actor=request.auth, pool=pool_named(pool), **edit.model_dump())
    return {name: _sent(findings) for name, findings in found.items()}


@router.post("pools/{pool}/lint/expression")
def lint_expression(request: UserRequest, pool: str, typed: ExpressionToLint) -> list[LintFinding]:
    """What lint finds in one expression. Nothing is stored."""
    return _sent(expression_lint(actor=request.auth, pool=pool_named(pool), **typed.model_dump()))


@router.get("pools/{pool}/vocabulary")
def read_vocabulary(request: UserRequest, pool: str) -> dict[str, list[KnownAttribute]]:
    """The attributes of its slots and of its jobs."""
    known = pool_vocabulary(pool=pool_named(pool), reader=request.auth)
    return {
        side: [KnownAttribute.model_validate(terms[key]) for key in sorted(terms)]
        for side, terms in (("slot", known.slot), ("job", known.job))
    }


def _sent(findings: list[Finding]) -> list[LintFinding]:
    return [LintFinding.model_validate(asdict(each)) for each in findings]
