"""Evaluating an expression against a slot and a job."""

from dataclasses import asdict
from typing import Literal

from ninja import Field, Router, Schema

from matchmaking.services.policy.playground import pair_read
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["policy"])


class Trial(Schema):
    expr: str
    slot: str = Field("", description="A slot's name, or a machine's for its first slot")
    job: str = Field("", description="12.3")
    schedd: str = Field("", description="Where several schedds have a job of that number")
    side: Literal["slot", "job"] = Field("slot", description="Which of the two is MY")


class ExpressionPart(Schema):
    text: str
    value: str = Field(description="As ClassAd text")
    outcome: Literal["true", "false", "undefined", "error", "other"]
    found: Literal["my", "target", "nowhere", "built-in"] | None = Field(description="For a name")
    definition: str | None
    skipped: bool = Field(description="An earlier part had decided")
    note: str
    parts: list["ExpressionPart"]
    cut: bool = Field(description="A limit left out some of its parts")


@router.post("pools/{pool}/evaluations")
def evaluate(request: UserRequest, pool: str, trial: Trial) -> ExpressionPart:
    """The value of the expression and of each of its parts. Nothing is changed."""
    pair = pair_read(
        reader=request.auth,
        pool=pool_named(pool),
        slot=trial.slot,
        job=trial.job,
        schedd=trial.schedd,
    )
    return ExpressionPart.model_validate(asdict(pair.breakdown(trial.expr, trial.side)))
