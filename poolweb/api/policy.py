"""Reading, previewing and applying settings."""

from django.http import HttpResponse
from ninja import Field, Router, Schema

from matchmaking.models.policy import scopes_of
from matchmaking.services.config_files import ConfigUpload, config_export, config_import
from matchmaking.services.machines import machine_named
from matchmaking.services.policy import policy_apply, policy_preview, policy_warnings
from matchmaking.services.previews import Preview
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["policy"])


class PolicyInForce(Schema):
    number: int
    pool: dict[str, str]
    machines: dict[str, dict[str, str]]


class Edit(Schema):
    changes: dict[str, str | None] = Field(
        max_length=5000, description="null takes a setting away, so that it is inherited again"
    )
    machine: str | None = None


class Revision(Edit):
    comment: str = ""
    based_on: int | None = Field(None, ge=0, lt=2**31, description="Refuse if edited since")
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class Applied(Schema):
    number: int | None = Field(description="null where nothing changed")
    warnings: list[str]


class ConfigFile(Schema):
    text: str
    name: str = Field("condor_config", description="What messages call it")
    includes: dict[str, str] = Field({}, description="The texts of included files, by path")
    machine: str | None = None
    dry_run: bool = False
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class Imported(Applied):
    taken: dict[str, str]
    left_out: list[str]
    preview: Preview


@router.get("pools/{pool}/policy")
def read_policy(request: UserRequest, pool: str) -> PolicyInForce:
    found = pool_named(pool)
    scopes = scopes_of(found)
    machines = {name: dict(own) for name, own in scopes.machines.items() if own}
    return PolicyInForce(number=found.policy_number, pool=dict(scopes.pool), machines=machines)


@router.post("pools/{pool}/policy/preview", response=Preview)
def preview_policy(request: UserRequest, pool: str, edit: Edit) -> Preview:
    """The jobs that would be `starting`, `evicted` and `stranded` because of the edit."""
    return policy_preview(actor=request.auth, pool=pool_named(pool), **edit.model_dump())


@router.post("pools/{pool}/policy")
def apply_policy(request: UserRequest, pool: str, revision: Revision) -> Applied:
    found = pool_named(pool)
    made = policy_apply(actor=request.auth, pool=found, **revision.model_dump())
    warnings = policy_warnings(scopes_of(found), revision.machine, revision.changes)
    return Applied(number=made.number if made else None, warnings=warnings)


@router.post("pools/{pool}/policy/import")
def import_config(request: UserRequest, pool: str, file: ConfigFile) -> Imported:
    """Take what applies here from an HTCondor config file, as one revision."""
    done = config_import(
        actor=request.auth,
        pool=pool_named(pool),
        upload=ConfigUpload(file.text, file.name, file.includes),
        **file.model_dump(include={"machine", "dry_run", "confirmed"}),
    )
    return Imported(
        number=done.revision.number if done.revision else None,
        warnings=[str(notice) for notice in done.settings.warnings],
        taken=done.settings.taken,
        left_out=[f"{each.place}: {each.name} {each.why}" for each in done.settings.left_out],
        preview=done.preview,
    )


@router.get("pools/{pool}/policy/export")
def export_config(request: UserRequest, pool: str, machine: str | None = None) -> HttpResponse:
    """The pool's or a machine's policy, as a config file for HTCondor."""
    found = pool_named(pool)
    text = config_export(found, machine_named(found, machine) if machine else None)
    return HttpResponse(text, "text/plain; charset=utf-8")
