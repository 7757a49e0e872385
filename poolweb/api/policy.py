"""Reading, previewing and applying settings."""

from dataclasses import dataclass, field, fields
from datetime import datetime
from itertools import islice
from typing import Annotated

from django.http import HttpResponse
from ninja import Field, Query, Router, Schema

from matchmaking.engine.lint import Finding
from matchmaking.engine.mirror.texts import OWN, templates_for
from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.settings.origins import shown_text, sources
from matchmaking.engine.settings.scopes import PolicyScope
from matchmaking.models import Pool, User
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import InvalidError
from matchmaking.services.machines.names import machine_named
from matchmaking.services.mirror.live_policy import (
    MachineResult,
    live_snippet,
    machine_results,
    result_counts,
)
from matchmaking.services.policy.config_files import ConfigUpload, config_export, config_import
from matchmaking.services.policy.edits import (
    policy_apply,
    policy_edited,
    policy_preview,
    policy_warnings,
    scope_named,
)
from matchmaking.services.policy.history import (
    Difference,
    policy_restore,
    restoration,
    revisions_for,
    with_differences,
)
from matchmaking.services.policy.lint import MAX_CHANGES, policy_lint
from poolweb.api.common import UserRequest, pool_named

router = Router(tags=["policy"])


class PolicyInForce(Schema):
    number: int
    pool: dict[str, str]
    groups: dict[str, dict[str, str]]
    machines: dict[str, dict[str, str]]
    slots: dict[str, dict[int, dict[str, str]]] = Field(description="By machine and SlotID")


class Where(Schema):
    """With none of these, the whole pool."""

    machine: str | None = None
    group: str | None = None
    slot: int | None = Field(None, description="A SlotID of the machine")


class Asked(Where):
    name: list[Annotated[str, Field(max_length=200)]] = Field(
        [], max_length=100, description="Only these settings, also where they have their default"
    )


class Edit(Where):
    changes: dict[str, str | None] = Field(
        max_length=5000, description="null takes a setting away, so that it is inherited again"
    )


class Revision(Edit):
    comment: str = ""
    based_on: int | None = Field(None, ge=0, lt=2**31, description="Refuse if edited since")
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


@dataclass(frozen=True, slots=True)
class Review(Preview):
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # lint's, by setting
    snippet: str = ""  # on an HTCondor pool: the scope's lines for its own config


class Applied(Schema):
    number: int | None = Field(description="null where nothing changed")
    warnings: list[str]


class Results(Schema):
    counts: dict[str, int] = Field(description="By result")
    items: list[MachineResult]
    next: str | None


class Edited(Applied):
    findings: dict[str, list[Finding]] = Field(description="Lint's, by setting")
    is_sent_later: bool = Field(description="On an HTCondor pool; policy/machines has the results")


class ConfigFile(Schema):
    text: str
    name: str = Field("condor_config", description="What messages call it")
    includes: dict[str, str] = Field({}, description="The texts of included files, by path")
    machine: str | None = None
    group: str | None = None
    dry_run: bool = False
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class Imported(Applied):
    taken: dict[str, str]
    left_out: list[str]
    preview: Preview


class InForce(Schema):
    text: str = Field(description="With macros and what it inherits written out")
    sources: list[str] = Field(description="The scope that sets it, then those that it extends")


class RevisionListed(Schema):
    number: int
    machine: str | None
    group: str | None
    slot: int | None
    scope: str = Field(description="The same, in words")
    author: str | None
    comment: str
    created_at: datetime
    differences: list[Difference]


class History(Schema):
    items: list[RevisionListed]
    next: int | None


class Restore(Schema):
    before: bool = Field(False, description="Go back to just before the revision")
    dry_run: bool = False
    based_on: int | None = Field(None, ge=0, lt=2**31, description="Refuse if edited since")
    confirmed: bool = Field(False, description="Apply even if jobs are evicted or stranded")


class Restored(Schema):
    number: int | None = Field(description="null where nothing changed")
    changes: dict[str, str | None]
    preview: Preview | None = Field(description="Of a dry run")
    is_sent_later: bool = False


@router.get("pools/{pool}/policy")
def read_policy(request: UserRequest, pool: str) -> PolicyInForce:
    """Each scope's own settings, as typed."""
    found = pool_named(pool)
    scopes = scopes_of(found)
    return PolicyInForce.model_validate(
        {"number": found.policy_number}
        | {kind: getattr(scopes, kind) for kind in ("pool", "groups", "machines", "slots")}
    )


@router.get("pools/{pool}/policy/effective")
def read_effective(request: UserRequest, pool: str, asked: Query[Asked]) -> dict[str, InForce]:
    """START, RANK and all that differs from the defaults at one scope, and where it comes from."""
    found = pool_named(pool)
    scopes, scope = scopes_of(found), scope_named(found, **asked.model_dump(exclude={"name"}))
    if found.is_mirror:
        known = {
            name: InForce(
                text=template,
                sources=[*map(str, sources(scopes, scope, name))]
                + ["each machine's own configuration"] * (OWN[name] in template),
            )
            for name, template in (OWN | templates_for(scopes, scope)).items()
        }
        if any(name.upper() not in known for name in asked.name):
            raise InvalidError("Of an HTCondor pool, only START and RANK are known.", "name")
        return {name.upper(): known[name.upper()] for name in asked.name} or known
    macros = scopes.macros(scope)
    for name in asked.name:
        if macros.raw(name) is None:
            raise InvalidError(f"{name} is not defined.", "name")
    names = {name.upper(): name for name in asked.name or ("START", "RANK", *macros.names())}
    return {
        name: InForce(
            text=shown_text(macros, name),
            sources=[str(each) for each in sources(scopes, scope, name)] or ["the default"],
        )
        for name in names.values()
    }


@router.get("pools/{pool}/policy/machines")
def list_results(
    request: UserRequest,
    pool: str,
    where: Query[Where],
    after: str = "",
    limit: Annotated[int, Field(ge=1, le=5000)] = 1000,
) -> Results:
    """On an HTCondor pool: each startd's START and RANK, and what became of the last edit there."""
    found = pool_named(pool)
    results = machine_results(found, scopes_of(found), scope_named(found, **where.model_dump()))
    rest = sorted((each for each in results if each.startd > after), key=lambda each: each.startd)
    last = rest[limit - 1].startd if len(rest) > limit else None
    return Results(counts=result_counts(results), items=rest[:limit], next=last)


@router.post("pools/{pool}/policy/preview", response=Review)
def preview_policy(request: UserRequest, pool: str, edit: Edit) -> Review:
    """The jobs that would be `starting`, `evicted` and `stranded` because of the edit."""
    found = pool_named(pool)
    preview = policy_preview(actor=request.auth, pool=found, **edit.model_dump())
    parts = {part.name: getattr(preview, part.name) for part in fields(preview)}
    snippet = ""
    if found.is_mirror:
        after = policy_edited(pool=found, **edit.model_dump())
        snippet = live_snippet(after, PolicyScope(edit.machine, edit.group, edit.slot))
    return Review(**parts, findings=_findings(request.auth, found, edit), snippet=snippet)


def _findings(actor: User, pool: Pool, edit: Edit) -> dict[str, list[Finding]]:
    changes = dict(islice(edit.changes.items(), MAX_CHANGES))  # Lint must not refuse an edit.
    where = edit.model_dump(include=set(Where.model_fields))
    return policy_lint(actor=actor, pool=pool, changes=changes, **where)


@router.post("pools/{pool}/policy")
def apply_policy(request: UserRequest, pool: str, revision: Revision) -> Edited:
    """For admins: applies a revision of the policy, and answers with its warnings."""
    found = pool_named(pool)
    made = policy_apply(actor=request.auth, pool=found, **revision.model_dump())
    scope = PolicyScope(revision.machine, revision.group, revision.slot)
    warnings = policy_warnings(found, scopes_of(found), scope, revision.changes)
    findings = _findings(request.auth, found, revision)
    number, is_sent_later = made.number if made else None, bool(made and found.is_mirror)
    return Edited(number=number, warnings=warnings, findings=findings, is_sent_later=is_sent_later)


@router.get("pools/{pool}/policy/revisions")
def list_revisions(
    request: UserRequest,
    pool: str,
    where: Query[Where],
    after: Annotated[int | None, Field(ge=0, lt=2**31)] = None,
    limit: Annotated[int, Field(ge=1, le=200)] = 20,
) -> History:
    """Newest first: all of them, or those that bear on one scope."""
    found = pool_named(pool)
    revisions = revisions_for(found, scopes_of(found), scope_named(found, **where.model_dump()))
    page = list((revisions if after is None else revisions.filter(number__lt=after))[: limit + 1])
    items = [
        RevisionListed(
            number=each.number,
            scope=str(each.applies_to),
            author=each.author.username if each.author else None,
            comment=each.comment,
            created_at=each.created_at,
            differences=differences,
            **each.applies_to.keywords,
        )
        for each, differences in with_differences(page[:limit])
    ]
    return History(items=items, next=items[-1].number if len(page) > limit else None)


@router.post("pools/{pool}/policy/revisions/{int:number}/restore")
def restore_revision(request: UserRequest, pool: str, number: int, wanted: Restore) -> Restored:
    """Put the revision's scope back as the revision left it, as a new revision."""
    found = pool_named(pool)
    edit = restoration(found, number, wanted.before)
    changes = dict(edit.changes)
    if wanted.dry_run:
        keywords = edit.scope.keywords
        preview = policy_preview(actor=request.auth, pool=found, changes=changes, **keywords)
        return Restored(number=None, changes=changes, preview=preview)
    options = wanted.model_dump(exclude={"dry_run"})
    made = policy_restore(actor=request.auth, pool=found, number=number, **options)
    return Restored(
        number=made.number if made else None,
        changes=changes,
        preview=None,
        is_sent_later=bool(made and found.is_mirror),
    )


@router.post("pools/{pool}/policy/import")
def import_config(request: UserRequest, pool: str, file: ConfigFile) -> Imported:
    """Take what applies here from an HTCondor config file, as one revision."""
    done = config_import(
        actor=request.auth,
        pool=pool_named(pool),
        upload=ConfigUpload(file.text, file.name, file.includes),
        **file.model_dump(include={"machine", "group", "dry_run", "confirmed"}),
    )
    return Imported(
        number=done.revision.number if done.revision else None,
        warnings=[str(notice) for notice in done.settings.warnings],
        taken=done.settings.taken,
        left_out=[f"{each.place}: {each.name} {each.why}" for each in done.settings.left_out],
        preview=done.preview,
    )


@router.get("pools/{pool}/policy/export")
def export_config(
    request: UserRequest, pool: str, machine: str | None = None, group: str | None = None
) -> HttpResponse:
    """The pool's, a group's or a machine's policy, as a config file for HTCondor."""
    found = pool_named(pool)
    text = config_export(found, machine_named(found, machine) if machine else None, group or None)
    return HttpResponse(text, "text/plain; charset=utf-8")
