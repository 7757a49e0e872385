"""Importing an HTCondor config file, and exporting a policy as one."""

from dataclasses import replace

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render

from matchmaking.formats.errors import FormatError
from matchmaking.models import Pool
from matchmaking.services.checks import require_admin, require_runs_jobs
from matchmaking.services.policy.config_files import ConfigUpload, config_export, config_import
from poolweb.downloads import attachment
from poolweb.pages.common import (
    Request,
    chosen_machine,
    fingerprint_of,
    pool_page,
    redirect_page,
    refusals_shown_in,
)
from poolweb.pages.fields import CODE, ManyFilesField, PastedOrUploaded, TextField, text_of
from poolweb.pages.policy_scope import chosen_scope, scope_url


class ConfigForm(PastedOrUploaded):
    pasted_name = "condor_config"

    text = TextField(
        label="Config",
        required=False,
        strip=False,
        widget=forms.Textarea(CODE | {"rows": 10, "placeholder": "use POLICY : Desktop"}),
    )
    file = forms.FileField(label="Or a config file", required=False)
    includes = ManyFilesField(label="Files that it includes", required=False, allow_empty_file=True)

    def clean_includes(self) -> dict[str, str]:
        return {name: text_of(file) for name, file in self.cleaned_data["includes"].items()}

    def upload(self) -> ConfigUpload:
        return ConfigUpload(*(self.cleaned_data[part] for part in ("text", "name", "includes")))


@pool_page
def import_config(request: Request, pool: Pool) -> HttpResponse:
    """The first press shows what would be taken; the second, on the same files, takes it."""
    require_admin(request.user, "import a config")
    require_runs_jobs(pool)
    scope = chosen_scope(request, pool, slots=False)
    form = ConfigForm(request.POST, request.FILES) if request.method == "POST" else ConfigForm()
    context: dict[str, object] = {"pool": pool, "scope": scope, "form": form}
    if form.is_valid():
        upload = form.upload()
        fingerprint = fingerprint_of(upload)
        reviewed = request.POST.get("reviewed") == fingerprint and "preview" not in request.POST
        with refusals_shown_in(form):
            try:
                done = config_import(
                    actor=request.user,
                    pool=pool,
                    upload=upload,
                    machine=scope.machine,
                    group=scope.group,
                    dry_run=not reviewed,
                    confirmed=reviewed,
                )
            except FormatError as error:
                form.blame(error)
            else:
                if reviewed:
                    said = f"Imported as {done.revision}." if done.revision else "Nothing changed."
                    messages.success(request, said)
                    return redirect_page(request, scope_url(pool, scope))
                # The file's own warnings say the same, with their lines.
                preview = replace(done.preview, warnings=[])
                context |= {"review": done, "preview": preview, "fingerprint": fingerprint}
    return render(request, "pages/config_import.html", context)


@pool_page
def export_config(request: Request, pool: Pool) -> HttpResponse:
    machine, group = chosen_machine(request, pool), chosen_scope(request, pool, slots=False).group
    headers = {"Content-Disposition": attachment(f"{machine or group or pool}.config")}
    return HttpResponse(
        config_export(pool, machine, group), "text/plain; charset=utf-8", headers=headers
    )
