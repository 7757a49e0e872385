"""What the expression editor asks as someone types: words to offer, and findings."""

import inspect
from dataclasses import asdict
from functools import cache
from typing import Literal
from urllib.parse import urlencode

from django.core.exceptions import RequestDataTooBig
from django.http import JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST
from pydantic import BaseModel, Field, ValidationError

from matchmaking.classad import FUNCTIONS, Function
from matchmaking.engine.jobs.policy import POOL_SETTINGS
from matchmaking.engine.lint import Finding
from matchmaking.models import Pool
from matchmaking.services.errors import InvalidError, TooLargeError
from matchmaking.services.policy.edits import MAX_SETTING_LENGTH
from matchmaking.services.policy.lint import expression_lint, policy_lint, pool_vocabulary
from poolweb.pages.common import Request, pool_page

MAX_FIELDS = 500


class Question(BaseModel):
    """`texts` is by field name: a form's settings, or one free expression."""

    kind: Literal["setting", "slot", "job"]
    texts: dict[str, str] = Field(max_length=MAX_FIELDS)
    machine: str = ""
    group: str = ""
    slot: int | None = None


@require_GET
@pool_page
def words(request: Request, pool: Pool) -> JsonResponse:
    vocabulary = pool_vocabulary(pool=pool, reader=request.user)
    sides = {
        side: [asdict(terms[key]) for key in sorted(terms)]
        for side, terms in (("slot", vocabulary.slot), ("job", vocabulary.job))
    }
    # In the settings whose names start so, MY is the job.
    job_rules = list(POOL_SETTINGS.values())
    return JsonResponse({**sides, "functions": _functions(), "jobRules": job_rules})


@cache
def _functions() -> list[dict[str, str]]:
    functions = (FUNCTIONS[key] for key in sorted(FUNCTIONS))
    return [{"name": each.name, "signature": _signature(each)} for each in functions]


def _signature(function: Function) -> str:
    arguments = []
    for each in list(inspect.signature(function.run).parameters.values())[function.lazy :]:
        if each.kind is each.VAR_POSITIONAL:
            arguments.append(f"{each.name}…")
        elif each.kind is each.POSITIONAL_OR_KEYWORD:
            arguments.append(each.name if each.default is each.empty else f"[{each.name}]")
    return f"{function.name}({', '.join(arguments)})"


@require_POST
@pool_page
def check(request: Request, pool: Pool) -> JsonResponse:
    question = _question(request)
    typed = {name: text if text.strip() else None for name, text in question.texts.items()}
    if question.kind == "setting":
        found = policy_lint(
            actor=request.user,
            pool=pool,
            changes=typed,
            machine=question.machine or None,
            group=question.group or None,
            slot=question.slot,
        )
    else:
        found = {
            name: expression_lint(actor=request.user, pool=pool, text=text, side=question.kind)
            for name, text in typed.items()
            if text
        }
    shown = {name: [_shown(each, pool, question) for each in found[name]] for name in found}
    return JsonResponse({"findings": shown})


def _question(request: Request) -> Question:
    try:
        question = Question.model_validate_json(request.body)
    except RequestDataTooBig:
        raise TooLargeError("The text is too long.") from None
    except ValidationError as error:
        raise InvalidError(f"The request is malformed: {error.errors()[0]['msg']}.") from None
    if question.kind != "setting" and len(question.texts) > 1:
        raise InvalidError("Send one expression at a time.")
    if any(len(text) > MAX_SETTING_LENGTH for text in question.texts.values()):
        raise TooLargeError(f"The text is longer than {MAX_SETTING_LENGTH:,} characters.")
    return question


def _shown(finding: Finding, pool: Pool, question: Question) -> dict[str, object]:
    shown = asdict(finding)
    del shown["text"]
    if finding.fix and finding.fix.recipe and pool.runs_jobs:
        url = reverse("recipe", args=[pool.name, finding.fix.recipe])
        scope = {"machine": question.machine, "group": question.group}
        query = urlencode({kind: name for kind, name in scope.items() if name})
        shown["fix"]["url"] = f"{url}?{query}" if query else url
    return shown
