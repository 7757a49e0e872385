"""Previewing and applying a change of settings."""

import re
from collections.abc import Mapping

from django.utils import timezone

from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.settings.checks import check_scopes
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.engine.settings.remarks import remarks
from matchmaking.engine.settings.scopes import PolicyScope, Scopes, merged
from matchmaking.engine.settings.values import SettingSyntaxError
from matchmaking.formats.macros import MacroError
from matchmaking.formats.wording import counted
from matchmaking.models import PolicyRevision, Pool, User
from matchmaking.models.policy import scope_columns, scopes_of
from matchmaking.services.audit import audit
from matchmaking.services.bulk import save_all
from matchmaking.services.checks import require_actions, require_admin, require_storable
from matchmaking.services.cycle.preemptions import promises_review
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.machines.names import group_named, machine_named
from matchmaking.services.machines.slots import machine_configure
from matchmaking.services.mirror.live_policy import check_live, live_warnings
from matchmaking.services.mirror.refresh import refresh_request
from matchmaking.services.mirror.startds import startds_align
from matchmaking.services.policy.edited_records import claims_review
from matchmaking.services.policy.previews import preview_of
from matchmaking.services.pools import any_pool_locked, cycle_request

SETTING_NAME = re.compile(
    r"(?!(if|elif|else|endif|use|include)\Z)[a-z_][a-z0-9_.]{0,199}", re.I | re.A
)
MAX_SETTING_LENGTH = 100_000
MAX_SLOT_ID = 16_384

# A setting's new text, or None to inherit it from the wider scope again.
Changes = Mapping[str, str | None]


class BadSettingError(InvalidError):
    """`field` is the setting. For a syntax error, `offset` points at a character of `text`."""

    def __init__(self, cause: SettingError) -> None:
        super().__init__(f"{cause.name}: {cause.message}", cause.name)
        self.text = cause.text if isinstance(cause, SettingSyntaxError) else None
        self.offset = cause.offset if isinstance(cause, SettingSyntaxError) else None


class UnconfirmedError(ConflictError):
    def __init__(self, preview: Preview) -> None:
        harms = [
            f"{verb} {counted(len(jobs), 'job')}{rest}"
            for verb, jobs, rest in (
                ("evict", preview.evicted, ""),
                ("leave", preview.stranded, " with no machine to run on"),
            )
            if jobs
        ]
        super().__init__(f"This edit would {' and '.join(harms)}.")
        self.preview = preview


class StaleError(ConflictError):
    def __init__(self, newer: PolicyRevision) -> None:
        super().__init__(
            f"{newer.author or 'Someone'} changed these settings meanwhile, in {newer}. "
            "Compare, then apply again."
        )


def scope_named(
    pool: Pool, machine: str | None = None, group: str | None = None, slot: int | None = None
) -> PolicyScope:
    if machine is not None and group is not None:
        raise InvalidError("Name a machine or a group, not both.", "group")
    if slot is not None and machine is None:
        raise InvalidError("A slot needs its machine's name too.", "slot")
    if slot is not None and not 1 <= slot <= MAX_SLOT_ID:
        raise InvalidError(f"A slot's number is from 1 to {MAX_SLOT_ID:,}.", "slot")
    if machine is not None:
        machine_named(pool, machine)
    if group is not None:
        group_named(pool, group)
    return PolicyScope(machine, group, slot)


def policy_edited(
    *,
    pool: Pool,
    changes: Changes,
    machine: str | None = None,
    group: str | None = None,
    slot: int | None = None,
) -> Scopes:
    """The pool's settings with this edit in them, checked. Nothing is saved."""
    return _edited(pool, scopes_of(pool), changes, scope_named(pool, machine, group, slot))


def policy_preview(
    *,
    actor: User,
    pool: Pool,
    changes: Changes,
    machine: str | None = None,
    group: str | None = None,
    slot: int | None = None,
) -> Preview:
    require_admin(actor, "edit policy")
    before, scope = scopes_of(pool), scope_named(pool, machine, group, slot)
    after = _edited(pool, before, changes, scope)
    warnings = policy_warnings(pool, after, scope, changes)
    if pool.is_mirror:
        warnings += live_warnings(pool, before, after)
    return preview_of(pool, before, after, warnings)


def policy_warnings(pool: Pool, scopes: Scopes, scope: PolicyScope, changes: Changes) -> list[str]:
    """About the changed settings, once they are in `scopes`."""
    edited = [name for name in changes if name in scopes.own(scope)]
    sentences = [sentence for _, sentence in remarks(scopes, scope, edited)]
    if (
        scope.slot
        and not pool.slots.filter(machine__name=scope.machine, number=scope.slot).exists()
    ):
        sentences.append(f"{scope.machine} has no slot {scope.slot} at present.")
    return sentences


def policy_apply(
    *,
    actor: User,
    pool: Pool,
    changes: Changes,
    machine: str | None = None,
    group: str | None = None,
    slot: int | None = None,
    comment: str = "",
    based_on: int | None = None,
    confirmed: bool = False,
) -> PolicyRevision | None:
    """Returns the new revision, or None where nothing would change.

    `based_on` is the pool's policy number as the author saw it. An edit that evicts or strands
    jobs must be `confirmed`.
    """
    require_admin(actor, "edit policy")
    require_actions(pool)
    require_storable(comment, "comment")
    scope = scope_named(pool, machine, group, slot)
    require_fresh(pool, scope, based_on)
    if not confirmed:
        require_harmless(policy_preview(actor=actor, pool=pool, changes=changes, **scope.keywords))
    with any_pool_locked(pool.pk) as pool:
        scope_named(pool, **scope.keywords)  # A group may have been deleted meanwhile.
        require_fresh(pool, scope, based_on)
        before = scopes_of(pool)
        after = _edited(pool, before, changes, scope)
        if after.own(scope) == before.own(scope):
            return None
        return revision_enact(actor, pool, scope, before, after, comment.strip())


def revision_enact(
    actor: User, pool: Pool, scope: PolicyScope, before: Scopes, after: Scopes, comment: str
) -> PolicyRevision:
    """The caller holds the pool's lock, and has checked `after`."""
    pool.policy_number += 1
    pool.save(update_fields=["policy_number"])
    old, new = before.own(scope), after.own(scope)
    revision = pool.revisions.create(
        number=pool.policy_number,
        settings=new,
        author=actor,
        comment=comment,
        **scope_columns(scope),
    )
    audit(actor, "policy.apply", revision, pool, before=old, after=new, **scope.keywords)
    if pool.is_mirror:
        startds_align(pool)
        refresh_request(pool)  # The sending follows each reading.
    else:
        _take_effect(pool, before, after)
    return revision


def _take_effect(pool: Pool, before: Scopes, after: Scopes) -> None:
    now = timezone.now()
    machines = list(pool.machines.exclude(hardware={}))
    for machine in machines:
        machine_configure(machine, after, now)
        old, new = (
            each.for_machine(machine.name, machine.reported_hardware) for each in (before, after)
        )
        # Calling a thousand agents in for an edit of START would only delay the cycle.
        machine.has_orders |= (
            old.is_watchful or new.is_watchful or before.settings != after.settings
        )
    save_all(machines, ["ad", "layout", "layout_is_stale", "fault", "has_orders"])
    promises_review(pool, after, now)
    claimed = list(pool.slots.exclude(claim={}).prefetch_related("machine"))
    claims_review(pool, claimed, after, now)
    save_all(claimed, ["claim"])
    Pool.objects.filter(pk=pool.pk).update(rules_due_at=now)
    cycle_request(pool)


def require_harmless(preview: Preview) -> None:
    if preview.does_harm:
        raise UnconfirmedError(preview)


def require_fresh(pool: Pool, scope: PolicyScope, based_on: int | None) -> None:
    if based_on is None:
        return
    if newer := PolicyRevision.objects.of(scope).filter(pool=pool, number__gt=based_on).first():
        raise StaleError(newer)


def require_workable(pool: Pool, scopes: Scopes) -> None:
    try:
        if pool.is_mirror:
            check_live(pool, scopes)
        else:
            known = pool.machines.exclude(hardware={})
            check_scopes(scopes, {each.name: each.reported_hardware for each in known})
    except SettingError as error:
        raise BadSettingError(error) from None
    except MacroError as error:
        raise InvalidError(str(error)) from None


def require_well_formed(changes: Changes) -> None:
    for name, text in changes.items():
        if not SETTING_NAME.fullmatch(name):
            raise InvalidError(f"{name[:40]!r} is not the name of a setting.", name)
        require_storable(text or "", name, MAX_SETTING_LENGTH)


def _edited(pool: Pool, scopes: Scopes, changes: Changes, scope: PolicyScope) -> Scopes:
    require_well_formed(changes)
    tidy = {name: text and text.replace("\r\n", "\n").strip() for name, text in changes.items()}
    edited = scopes.replacing(scope, merged(scopes.own(scope), tidy))
    require_workable(pool, edited)
    return edited
