"""Users' priorities and usage, with the columns of condor_userprio."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render

from matchmaking.models import Pool
from matchmaking.services.errors import NotFoundError
from matchmaking.services.submitters import submitter_update
from poolweb.pages.common import Request, paged, pool_page, refusals_shown_in


class PriorityForm(forms.Form):
    name = forms.CharField(label="User", help_text="As in ann, or physics.ann within a group.")
    factor = forms.FloatField(required=False, help_text="Half the factor is twice the share.")
    floor = forms.FloatField(required=False, help_text="Cores that they get first.")
    ceiling = forms.FloatField(required=False, help_text="The most that they may use.")


@pool_page
def priorities(request: Request, pool: Pool) -> HttpResponse:
    form = PriorityForm(request.POST or None, initial=_present(pool, request.GET.get("edit", "")))
    if form.is_valid():
        changes = {name: form.cleaned_data[name] for name in ("factor", "floor", "ceiling")}
        with refusals_shown_in(form):
            try:
                name = form.cleaned_data["name"]
                updated = submitter_update(
                    actor=request.user, pool=pool, name=name, changes=changes
                )
            except NotFoundError as error:
                form.add_error("name", str(error))
            else:
                messages.success(request, f"Saved the settings of {updated}.")
                return HttpResponseRedirect(request.path)
    context = {"pool": pool, "page": paged(request, pool.submitters.all()), "form": form}
    return render(request, "pages/priorities.html", context)


def _present(pool: Pool, key: str) -> dict[str, object]:
    found = pool.submitters.filter(pk=key).first() if key.isdecimal() and len(key) < 19 else None
    if found is None:
        return {}
    factor = found.factor if found.factor_is_own else None
    return {
        "name": found.name,
        "factor": factor,
        "floor": found.floor or None,
        "ceiling": found.ceiling,
    }
