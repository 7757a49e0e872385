"""Writing the audit. audit_log.py reads it."""

from matchmaking.models import AuditRecord, Pool, User


def audit(
    actor: User | None, action: str, subject: object, pool: Pool | None = None, **detail: object
) -> None:
    AuditRecord.objects.create(
        pool=pool, actor=actor, action=action, subject=str(subject), detail=detail
    )
