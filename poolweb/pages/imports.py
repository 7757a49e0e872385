"""For admins: making a pool from HTCondor's dumps, and deleting it."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from matchmaking.formats.ads.dump import MAX_IMPORT_BYTES
from matchmaking.models import Import, Pool
from matchmaking.services.checks import require_admin
from matchmaking.services.imports.requests import import_find, import_start, snapshot_delete
from poolweb.pages.common import Request, paged, pool_page, refusals_shown_in
from poolweb.pages.fields import ManyFilesInput


class ImportForm(forms.Form):
    # Not a FileField, which takes one file, and not an empty one as an empty queue gives.
    dumps = forms.Field(
        label="Files",
        widget=ManyFilesInput,
        help_text=f"One or more, in any order, up to {MAX_IMPORT_BYTES // 1024**3} GB in all.",
        error_messages={"required": "Choose at least one file."},
    )
    name = forms.CharField(
        label="Pool name",
        required=False,
        help_text="Letters, digits, hyphens and underscores.",
        widget=forms.TextInput({"placeholder": "snapshot", "autocapitalize": "none"}),
    )


def imports(request: Request) -> HttpResponse:
    require_admin(request.user, "import dumps")
    form = ImportForm(request.POST or None, request.FILES or None)
    if form.is_valid():
        with refusals_shown_in(form):
            name, files = form.cleaned_data["name"], form.cleaned_data["dumps"]
            return redirect("import", import_start(actor=request.user, name=name, files=files).pk)
    kept = Import.objects.exclude(state=Import.State.DONE, pool=None).select_related("pool", "user")
    return render(request, "pages/imports.html", {"form": form, "page": paged(request, kept)})


def progress(request: Request, number: int) -> HttpResponse:
    record = import_find(actor=request.user, number=number)
    return render(request, "pages/import.html", {"import": record})


@require_POST
@pool_page
def delete(request: Request, pool: Pool) -> HttpResponse:
    snapshot_delete(actor=request.user, pool=pool)
    messages.success(request, f"Deleted the pool {pool}.")
    return redirect("imports")
