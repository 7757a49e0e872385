"""Reading the audit: finding records, and putting each in a sentence."""

from collections.abc import Mapping
from datetime import datetime

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from matchmaking.formats.wording import counted
from matchmaking.models import AuditRecord, Pool, User
from matchmaking.services.checks import require_admin, require_storable

SERVER = "(server)"  # stands for no actor; no user name has brackets
MAX_FILTER_LENGTH = 200
MAX_SUBJECT_LENGTH = 200

# What the actor did. {jobs} is the record's count of them, such as "3 jobs".
DEEDS: Mapping[str, str] = {
    "connection.allow": "allowed actions on the HTCondor pool {subject}",
    "connection.change": "changed how the HTCondor pool {subject} is mirrored",
    "connection.create": "connected the HTCondor pool {subject}",
    "connection.delete": "disconnected the HTCondor pool {subject}",
    "connection.forbid": "made the HTCondor pool {subject} read-only",
    "connection.forget": "forgot the schedd {subject}",
    "connection.map": "gave {subject} an HTCondor owner",
    "connection.token": "replaced the token of the HTCondor pool {subject}",
    "connection.unmap": "took away the HTCondor owner of {subject}",
    "cycle.request": "asked for a negotiation cycle",
    "htcondor.refused": "asked HTCondor to {subject}, and was refused",
    "htcondor.unanswered": "asked HTCondor to {subject}, and got no answer",
    "job.discard-output": "discarded the output of {jobs}, from {subject}",
    "job.edit": "edited {jobs}: {subject}",
    "job.hold": "held {jobs}: {subject}",
    "job.hold_others": "held {jobs} to let {subject}'s go first",
    "job.release": "released {jobs}: {subject}",
    "job.remove": "removed {jobs}: {subject}",
    "job.submit": "submitted {jobs} as batch {subject}",
    "machine.drain": "drained the machine {subject}",
    "machine.enrol": "enrolled the machine {subject}",
    "machine.join-token": "made a token for machines to join {subject}",
    "machine.join-token-revoke": "revoked {subject}",
    "machine.retire": "retired the machine {subject}",
    "machine.revoke": "revoked the credential of the machine {subject}",
    "machine.resume": "resumed the machine {subject}",
    "machine-group.delete": "deleted the machine group {subject}",
    "machine-group.drain": "drained the machine group {subject}",
    "machine-group.resume": "resumed the machine group {subject}",
    "machine-group.save": "saved the machine group {subject}",
    "mail.retry": "sent the failed mail again",
    "mail.test": "sent a test mail",
    "maintenance.cancel": "cancelled the maintenance of {subject}",
    "maintenance.change": "changed the maintenance of {subject}",
    "maintenance.end": "ended the maintenance of {subject} early",
    "maintenance.schedule": "scheduled maintenance of {subject}",
    "policy.apply": "applied policy {subject}",
    "pool.delete": "deleted the pool {subject}",
    "pool.end-restore-wait": "resumed matching without waiting for machines after a restore",
    "pool.import": "imported the pool {subject}",
    "pool.upload": "uploaded files to import as {subject}",
    "simulation.cancel": "cancelled {subject}",
    "simulation.start": "started {subject}",
    "submitter.reset_usage": "reset the usage of {subject}",
    "submitter.update": "changed the share of {subject}",
    "template.delete": "deleted the submit template “{subject}”",
    "template.save": "saved the submit template “{subject}”",
    "template.update": "changed the submit template “{subject}”",
    "token.create": "made the API token “{subject}”",
    "token.revoke": "revoked the API token “{subject}”",
    "user.allow-tie": "let the next single sign-on named {subject} claim that account",
    "user.deactivate": "deactivated {subject}",
    "user.invite": "invited {subject}",
    "user.reactivate": "reactivated {subject}",
    "user.recover-admin": "made {subject} an admin, with a link to a new password",
    "user.reset-password": "reset the password of {subject}",
    "user.set-address": "changed the mail address of {subject}",
    "user.set-password": "set a new password",
    "user.tie": "tied their account to single sign-on",
    "user.untie": "untied {subject} from single sign-on",
    "user.update": "changed the account of {subject}",
}


def audit_find(
    *,
    actor: User,
    pool: Pool | None = None,
    who: str = "",
    action: str = "",
    text: str = "",
    since: datetime | None = None,
    until: datetime | None = None,
) -> QuerySet[AuditRecord]:
    """Newest first. A pool's records come with those of no pool.

    As an `action`, `job` is any action on jobs, and `-job.submit` is any but that.
    """
    require_admin(actor, "read the audit")
    for field, value in {"who": who, "action": action, "text": text}.items():
        require_storable(value, field, MAX_FILTER_LENGTH)
    records = AuditRecord.objects.select_related("actor", "pool")
    if pool:
        records = records.filter(Q(pool=pool) | Q(pool=None))
    if who:
        records = records.filter(Q(actor=None) if who == SERVER else Q(actor__username=who))
    if action:
        name = action.removeprefix("-")
        named = Q(action=name) | Q(action__startswith=f"{name}.")
        records = records.filter(named if name == action else ~named)
    if text:
        records = records.alias(details=Cast("detail", TextField()))
        records = records.filter(Q(subject__icontains=text) | Q(details__icontains=text))
    if since:
        records = records.filter(at__gte=since)
    return records.filter(at__lt=until) if until else records


def actor_of(record: AuditRecord) -> str:
    return record.actor.username if record.actor else SERVER


def deed_of(record: AuditRecord) -> str:
    """The sentence after its actor's name. An action with no wording is still told."""
    count, subject = record.detail.get("jobs", 0), record.subject
    if len(subject) > MAX_SUBJECT_LENGTH:
        subject = subject[:MAX_SUBJECT_LENGTH] + " ..."
    deed = DEEDS.get(record.action, "did {action} to {subject}")
    jobs = counted(count, "job")
    return deed.format(action=record.action, subject=subject, jobs=jobs).removesuffix(".") + "."
