"""Putting messages in the outbox, and the addresses that they go to."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from matchmaking.models import Pool, User
from matchmaking.models.mail import Mail, MailQuerySet
from matchmaking.services.audit import audit
from matchmaking.services.checks import require_admin, require_storable, require_valid
from matchmaking.services.errors import ConflictError

# A user chooses their address and part of the text, so what they can cause is bounded.
MAX_PER_HOUR = {Mail.Kind.BATCH: 30, Mail.Kind.TEST: 5}
MAX_SUBJECT = 200


def mail_is_on() -> bool:
    return bool(settings.EMAIL_HOST)


def pool_sends_mail(pool: Pool) -> bool:
    return mail_is_on() and pool.takes_agents


def one_line(text: str, limit: int = 200) -> str:
    """A user's text, so that it starts no header and no line of its own."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * limit]).split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def link_to(pool: Pool, page: str) -> str:
    return f"{settings.PUBLIC_URL}/pools/{pool.name}/{page}"


def may_be_mailed(user: User, kind: Mail.Kind) -> bool:
    recent = user.mail.filter(kind=kind, created_at__gt=timezone.now() - timedelta(hours=1))
    return recent.count() < MAX_PER_HOUR[kind]


def mail_queue(user: User, kind: Mail.Kind, subject: str, lines: list[str]) -> Mail:
    return Mail.objects.create(
        user=user,
        address=user.email,
        kind=kind,
        subject=one_line(f"[poolweb] {subject}", MAX_SUBJECT),
        body="\n".join(lines) + "\n",
    )


@transaction.atomic
def address_set(*, actor: User, user: User, email: str) -> None:
    """An empty one stops the user's mail."""
    if actor != user:
        require_admin(actor, "change another user's address")
    require_storable(email, "email", 254)
    if email == user.email:
        return
    require_valid(User(email=email), exclude=("username", "password"))
    user.email = email
    user.save(update_fields=["email"])
    waiting = Mail.objects.waiting().filter(user=user)
    if email:
        waiting.update(address=email)
    else:
        waiting.delete()
    audit(actor, "user.set-address", user)


@transaction.atomic
def mail_test(*, actor: User) -> Mail:
    if not mail_is_on():
        raise ConflictError("No mail server is set. An admin sets one with POOLWEB_MAIL_URL.")
    if not actor.email:
        raise ConflictError("Give your address on your account page first.")
    if not may_be_mailed(actor, Mail.Kind.TEST):
        raise ConflictError(f"You can send {MAX_PER_HOUR[Mail.Kind.TEST]} test messages an hour.")
    audit(actor, "mail.test", actor)
    lines = [f"{actor} asked {settings.PUBLIC_URL} for this test. Mail reaches you."]
    return mail_queue(actor, Mail.Kind.TEST, "Test message", lines)


def outbox(reader: User) -> MailQuerySet:
    require_admin(reader, "see the outbox")
    return Mail.objects.select_related("user").defer("body")


@transaction.atomic
def mail_retry(*, actor: User) -> int:
    """Makes all that has failed so far due at once, and returns how many that is."""
    require_admin(actor, "send mail again")
    failed = Mail.objects.exclude(status=Mail.Status.SENT).exclude(error="")
    count = failed.update(status=Mail.Status.WAITING, due_at=timezone.now(), attempts=0)
    audit(actor, "mail.retry", "outbox", messages=count)
    return count


def mail_trouble() -> str:
    """For admins: a sentence if mail is not getting through, else nothing."""
    stuck = Mail.objects.waiting().exclude(error="")
    if not (latest := mail_is_on() and stuck.only("error").first()):
        return ""
    return f"Mail is not getting through ({stuck.count():,} waiting): {latest.error}"
