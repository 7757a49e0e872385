"""Reading and editing the policy of the pool or of one machine."""

from collections.abc import Mapping

from django.contrib import messages
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from matchmaking.models import Pool
from matchmaking.models.policy import scopes_of
from matchmaking.services.checks import require_actions, require_admin
from matchmaking.services.errors import ConflictError
from matchmaking.services.policy import (
    BadSettingError,
    UnconfirmedError,
    policy_apply,
    policy_warnings,
)
from poolweb.pages.common import Request, chosen_machine, paged, pool_page, refusals_shown_in
from poolweb.pages.pointer import Pointer
from poolweb.pages.policy_form import PolicyForm, groups_in_force
from poolweb.pages.policy_sections import SECTIONS

REVISIONS_TO_A_PAGE = 20
MACHINES_SUGGESTED = 500


@pool_page
def policy(request: Request, pool: Pool) -> HttpResponse:
    chosen = chosen_machine(request, pool)
    machine, scopes = chosen.name if chosen else None, scopes_of(pool)
    sections = {key: each for key, each in SECTIONS.items() if not (machine and each.pool_only)}
    section = sections.get(request.GET.get("section", ""), SECTIONS["start"])
    groups = groups_in_force(section, scopes, machine)
    form = PolicyForm(request.POST or None, groups, section.addition, pool.policy_number)
    context: dict[str, object] = {
        "pool": pool,
        "machine": machine,
        "form": form,
        "sections": sections,
        "section": section,
    }
    if request.method == "POST":
        require_admin(request.user, "edit policy")
        require_actions(pool)
    if form.is_valid():
        with refusals_shown_in(form):
            try:
                return _apply(request, pool, machine, form)
            except UnconfirmedError as error:
                context |= {"warning": error, "fingerprint": form.fingerprint()}
            except BadSettingError as error:
                if error.field and error.text is not None and error.offset is not None:
                    context["pointer"] = Pointer.at(error.field, error.text, error.offset)
                raise
            except ConflictError:
                form.rebase(pool.policy_number)
                raise
    context |= {
        "machines_with_own": sorted(name for name, own in scopes.machines.items() if own),
        "machine_names": pool.machines.values_list("name", flat=True)[:MACHINES_SUGGESTED],
    }
    return render(request, "pages/policy.html", context | _history(request, pool, machine))


def _apply(request: Request, pool: Pool, machine: str | None, form: PolicyForm) -> HttpResponse:
    revision = policy_apply(
        actor=request.user,
        pool=pool,
        changes=form.changes(),
        machine=machine,
        comment=form.cleaned_data["comment"],
        based_on=form.cleaned_data["based_on"],
        confirmed=request.POST.get("confirmed") == form.fingerprint(),
    )
    if revision:
        messages.success(request, f"Applied as {revision}. It is in force now.")
    else:
        messages.info(request, "Nothing was changed.")
    for warning in policy_warnings(scopes_of(pool), machine, form.changes()):
        messages.warning(request, warning)
    return HttpResponseRedirect(request.get_full_path())


def _history(request: Request, pool: Pool, machine: str | None) -> dict[str, object]:
    """A machine's page lists what bears on it: its own revisions and the pool's."""
    revisions = pool.revisions.select_related("author")
    if machine:
        revisions = revisions.filter(target__in=["", machine])
    page = paged(request, revisions, REVISIONS_TO_A_PAGE)
    earlier = pool.revisions.filter(target=OuterRef("target"), number__lt=OuterRef("number"))
    shown = pool.revisions.filter(pk__in=[each.pk for each in page])
    before = dict(shown.values_list("pk", Subquery(earlier.values("settings")[:1])))
    rows = [(each, _differences(before[each.pk] or {}, each.settings)) for each in page]
    return {"page": page, "revisions": rows}


def _differences(
    before: Mapping[str, str], after: Mapping[str, str]
) -> list[tuple[str, str | None, str | None]]:
    both = ((name, before.get(name), after.get(name)) for name in sorted({*before, *after}))
    return [(name, old, new) for name, old, new in both if old != new]
