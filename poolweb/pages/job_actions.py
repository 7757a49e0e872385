"""Acting on ticked jobs or on all that match: the count, the action, and what came of it."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from matchmaking.models import Pool
from matchmaking.services.checks import require_actions
from matchmaking.services.errors import BadExpressionError
from matchmaking.services.jobs.actions import Outcome
from matchmaking.services.jobs.bulk import Tally, jobs_tally
from matchmaking.services.jobs.memory import largest_slot_mb, memory_advice, memory_warning
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.job_filter import filter_chips, filter_query, selection_of
from poolweb.pages.job_verbs import VERBS, Verb
from poolweb.pages.jobs import job_rows
from poolweb.pages.pointer import Pointer

JOBS_NAMED = 10


@pool_page
def act(request: Request, pool: Pool, verb: str) -> HttpResponse:
    """The address selects as the list's does. Ticked jobs come in a POST, and narrow that."""
    require_actions(pool)
    action, sent = VERBS[verb], request.POST
    names, back = sent.getlist("job"), _way_back(request, pool)
    is_filled = "apply" in sent or "assignments" in sent or _needs_no_review(verb, names)
    if request.method == "POST" and not (names or is_filled):
        messages.warning(request, f"Tick the jobs to {verb} first.")
        return HttpResponseRedirect(back)
    selection = selection_of(request, pool, names)
    form = action.form(sent if is_filled else None, initial={"constraint": selection.constraint})
    values = dict(form.cleaned_data) if form.is_valid() else None
    if "constraint" in form.fields and is_filled:
        selection = replace(selection, constraint=sent.get("constraint", ""))
    is_final = values is not None and ("apply" in sent or _needs_no_review(verb, names))
    context: dict[str, Any] = {"pool": pool, "verb": verb, "action": action, "form": form}
    context |= {"names": names, "back": back, "chips": filter_chips(request, selection)}
    if not form.is_bound:
        form.cleaned_data = {}  # Django needs it to take an error.
    with refusals_shown_in(form):
        try:
            receipt = sent.get("receipt", "") if "apply" in sent else ""
            tally = jobs_tally(request.user, pool, verb, selection, receipt)
        except BadExpressionError as error:
            context["pointer"] = Pointer.at("constraint", error.text, error.offset)
            raise
        context |= _review(pool, verb, tally, form) | {"owners": selection.owners}
        if values is not None:
            if verb in ("edit", "prioritise"):
                values["constraint"] = selection.constraint
            values |= {"actor": request.user, "pool": pool, "jobs": tally.jobs}
            if is_final:
                _tell(request, action, tally, action.service(**values))
                if "memory_mb" in values:
                    _warn_of_memory(request, pool, values["memory_mb"])
                return HttpResponseRedirect(back)
            if verb == "edit":
                action.service(**values, dry_run=True)
    return render(request, "pages/jobs_act.html", context)


def _needs_no_review(verb: str, names: list[str]) -> bool:
    """The reader has seen each of these jobs, and the action can be undone."""
    are_jobs = all("." in name.partition("@")[0] for name in names)
    return verb in ("hold", "release") and bool(names) and are_jobs


def _review(pool: Pool, verb: str, tally: Tally, form: forms.Form) -> dict[str, object]:
    shown = replace(tally, keys=tally.keys[:JOBS_NAMED])
    review: dict[str, object] = {"tally": tally, "jobs": job_rows(shown.jobs)}
    review["unnamed"] = tally.count - shown.count
    if verb == "raise-memory" and tally.count and not form.is_bound:
        advice = memory_advice(pool, tally.jobs)
        form.initial = {"memory_mb": advice.proposed_mb}
        warning = memory_warning(advice.proposed_mb, advice.largest_slot_mb)
        review |= {"advice": advice, "warning": warning}
    return review


def _way_back(request: Request, pool: Pool) -> str:
    back = request.POST.get("back") or request.GET.get("back", "")
    if back.startswith("/") and url_has_allowed_host_and_scheme(back, allowed_hosts=None):
        return back
    return f"{reverse('jobs', args=[pool.name])}?{filter_query(request)}".removesuffix("?")


def _tell(request: Request, action: Verb, tally: Tally, outcome: Outcome) -> None:
    sentence = f"{action.done} {outcome.changed:,} job{pluralize(outcome.changed)}."
    for count, why in (
        (tally.unchanged + outcome.unchanged, action.obstacle),
        (tally.lapsed, "left alone, having changed since the count"),
        (tally.not_yours, "not yours"),
    ):
        if count:
            sentence += f" {count:,} {pluralize(count, 'was,were')} {why}."
    level = messages.SUCCESS if outcome.changed else messages.WARNING
    messages.add_message(request, level, sentence)


def _warn_of_memory(request: Request, pool: Pool, memory_mb: int) -> None:
    if warning := memory_warning(memory_mb, largest_slot_mb(pool)):
        messages.warning(request, warning)
