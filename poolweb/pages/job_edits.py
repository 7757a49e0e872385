"""Editing queued jobs in bulk."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.urls import reverse

from matchmaking.models import Pool
from matchmaking.services.checks import require_actions
from matchmaking.services.job_edits import jobs_edit
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.fields import CODE, TextField


class EditForm(forms.Form):
    constraint = forms.CharField(
        label="Queued jobs where",
        help_text='As in ClusterId == 12, or Owner == "ann" && JobStatus == 1. For all, true.',
        widget=forms.TextInput(CODE),
    )
    assignments = TextField(
        label="Set",
        help_text="One NAME = EXPRESSION on each line. Text needs double quotes.",
        widget=forms.Textarea(CODE | {"rows": 4, "placeholder": "RequestMemory = 4096"}),
    )


@pool_page
def edit(request: Request, pool: Pool) -> HttpResponse:
    require_actions(pool)
    submission = request.GET.get("submission", "")
    initial = {"constraint": f"ClusterId == {submission}"} if submission.isdecimal() else {}
    form = EditForm(request.POST if request.method == "POST" else None, initial=initial)
    count = None
    if form.is_valid():
        with refusals_shown_in(form):
            count = jobs_edit(
                actor=request.user,
                pool=pool,
                assignments=filter(str.strip, form.cleaned_data["assignments"].split("\n")),
                constraint=form.cleaned_data["constraint"],
                dry_run="apply" not in request.POST,
            )
    if count and "apply" in request.POST:
        messages.success(request, f"Edited {count:,} job{pluralize(count)}.")
        return HttpResponseRedirect(reverse("jobs", args=[pool.name]))
    return render(request, "pages/jobs_edit.html", {"pool": pool, "form": form, "count": count})
