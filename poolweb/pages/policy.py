"""Reading the policy of any scope, and editing it: edit, review, apply."""

import json

from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from matchmaking.engine.settings.scopes import WHOLE_POOL, PolicyScope, Scopes, merged
from matchmaking.models import Pool
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_actions, require_admin
from matchmaking.services.mirror.live_policy import live_snippet
from matchmaking.services.policy.config_files import config_snippet
from matchmaking.services.policy.edits import (
    BadSettingError,
    Changes,
    StaleError,
    UnconfirmedError,
    policy_apply,
    policy_preview,
    policy_warnings,
    require_fresh,
)
from matchmaking.services.policy.history import differences, settings_at
from matchmaking.services.policy.lint import policy_lint
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.pointer import Pointer
from poolweb.pages.policy_form import PolicyForm
from poolweb.pages.policy_history import announce, history
from poolweb.pages.policy_machines import machines_context, show_inherited
from poolweb.pages.policy_scope import chosen_scope, scope_url
from poolweb.pages.policy_sections import sections_for
from poolweb.pages.word_diff import marked

MACHINES_SUGGESTED = 500
SCOPE_TABS = 20

Context = dict[str, object]


@pool_page
def policy(request: Request, pool: Pool) -> HttpResponse:
    scope, scopes = chosen_scope(request, pool), scopes_of(pool)
    sections = sections_for(scope, pool.is_mirror)
    section = sections.get(request.GET.get("section", ""), sections["start"])
    seen = _number_seen(request, pool)
    base = scopes.own(scope) if seen == pool.policy_number else settings_at(pool, scope, seen)
    form = PolicyForm(request.POST or None, section, scopes, scope, base, pool.policy_number)
    context: Context = {"pool": pool, "form": form, "sections": sections, "section": section}
    if pool.is_mirror:
        show_inherited(form, scopes, scope)
        context |= machines_context(pool, scopes, scope)
    if request.method == "POST":
        require_admin(request.user, "edit policy")
    if "reviewed" in request.POST or "confirmed" in request.POST:
        require_actions(pool)
    if form.is_valid():
        with refusals_shown_in(form):
            try:
                if _was_applied(request, pool, scope, form):
                    return HttpResponseRedirect(request.get_full_path())
                context["review"] = _review(request, pool, scopes, scope, form)
            except BadSettingError as error:
                if error.field and error.text is not None and error.offset is not None:
                    context["pointer"] = Pointer.at(error.field, error.text, error.offset)
                raise
            except StaleError:
                context["meanwhile"] = marked(differences(base, scopes.own(scope)))
                form.rebase(pool.policy_number)
                raise
    context |= _scope_choices(pool, scopes, scope) | history(request, pool, scopes, scope)
    return render(request, "pages/policy.html", context)


def _number_seen(request: Request, pool: Pool) -> int:
    """The form reports a `based_on` that is no number."""
    text = request.POST.get("based_on", "")
    return int(text) if text.isdecimal() and len(text) < 10 else pool.policy_number


def _was_applied(request: Request, pool: Pool, scope: PolicyScope, form: PolicyForm) -> bool:
    """Only the text that was reviewed is applied, and harm only if the review showed some."""
    fingerprint = form.fingerprint()
    if fingerprint not in (request.POST.get("reviewed"), request.POST.get("confirmed")):
        return False
    try:
        revision = policy_apply(
            actor=request.user,
            pool=pool,
            changes=form.changes(),
            comment=form.cleaned_data["comment"],
            based_on=form.cleaned_data["based_on"],
            confirmed=request.POST.get("confirmed") == fingerprint,
            **scope.keywords,
        )
    except UnconfirmedError:
        return False
    announce(request, revision)
    for warning in policy_warnings(pool, scopes_of(pool), scope, form.changes()):
        messages.warning(request, warning)
    return True


def _review(
    request: Request, pool: Pool, scopes: Scopes, scope: PolicyScope, form: PolicyForm
) -> Context:
    require_fresh(pool, scope, form.cleaned_data["based_on"])
    actor, changes, own = request.user, form.changes(), scopes.own(scope)
    found = differences(own, merged(own, changes))
    if not found:
        return {"differences": []}
    return {
        "differences": marked(found),
        "preview": policy_preview(actor=actor, pool=pool, changes=changes, **scope.keywords),
        "findings": policy_lint(actor=actor, pool=pool, changes=changes, **scope.keywords),
        "is_repeated": "reviewed" in request.POST or "confirmed" in request.POST,
        "fingerprint": form.fingerprint(),
        "changes": json.dumps(changes),
        "snippet": _snippet(pool, scopes, scope, changes),
    }


def _snippet(pool: Pool, scopes: Scopes, scope: PolicyScope, changes: Changes) -> str:
    if pool.is_mirror:
        return live_snippet(scopes.replacing(scope, merged(scopes.own(scope), changes)), scope)
    return "" if pool.takes_actions else config_snippet(scopes, scope, changes)


def _scope_choices(pool: Pool, scopes: Scopes, scope: PolicyScope) -> Context:
    groups = [PolicyScope(group=group.name) for group in scopes.grouping]
    listed = [*dict.fromkeys([*groups, *scopes.narrower()])][:SCOPE_TABS]
    tabs = dict.fromkeys([WHOLE_POOL, *listed, *scopes.chain(scope)])
    return {
        "scope": scope,
        "tabs": [(each, scope_url(pool, each)) for each in tabs],
        "wider": scopes.chain(scope)[:-1][::-1],
        "machine_names": pool.machines.values_list("name", flat=True)[:MACHINES_SUGGESTED],
    }
