"""Emptying the outbox. No lock or transaction is held while the mail server is spoken to."""

import logging
import smtplib
import threading
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db import connection
from django.db.models import F
from django.utils import timezone

from matchmaking.models.mail import Mail
from matchmaking.services.mail.outbox import mail_is_on, one_line

logger = logging.getLogger(__name__)

# A message whose sender died is taken up by another after this.
CLAIM = timedelta(minutes=5)
FIRST_PAUSE, LONGEST_PAUSE = timedelta(minutes=1), timedelta(hours=1)
MAX_ATTEMPTS = 30
KEPT = timedelta(days=30)

_sending = threading.Lock()


def sender_start() -> None:
    """In a thread, so that a server which hangs keeps no worker from the cycle."""
    if mail_is_on() and _sending.acquire(blocking=False):
        threading.Thread(target=_sender, name="mail", daemon=True).start()


def _sender() -> None:
    try:
        outbox_send()
    except Exception:
        logger.exception("The outbox could not be read")
    finally:
        _sending.release()
        connection.close()


def outbox_send() -> None:
    """Sends what is due, and stops at the first failure."""
    while mail := Mail.objects.waiting().filter(due_at__lte=timezone.now()).last():
        if _claim(mail) and not _deliver(mail):
            return
    over = Mail.objects.filter(status__in=(Mail.Status.SENT, Mail.Status.FAILED))
    over.filter(due_at__lt=timezone.now() - KEPT).delete()


def _claim(mail: Mail) -> bool:
    unclaimed = Mail.objects.waiting().filter(pk=mail.pk, due_at=mail.due_at)
    return bool(
        unclaimed.update(due_at=timezone.now() + CLAIM, attempts=F("attempts") + 1, error="")
    )


def _deliver(mail: Mail) -> bool:
    row = Mail.objects.filter(pk=mail.pk)
    headers = {
        "Message-ID": f"<{mail.key}@{urlsplit(settings.PUBLIC_URL).hostname}>",
        "Auto-Submitted": "auto-generated",
    }
    message = EmailMessage(mail.subject, mail.body, to=[mail.address], headers=headers)
    server = message.connection = get_connection()
    try:
        server.open()
        message.send()
    except (OSError, ValueError) as error:
        is_final = _is_lasting(error) or mail.attempts + 1 >= MAX_ATTEMPTS
        row.update(
            status=Mail.Status.FAILED if is_final else Mail.Status.WAITING,
            due_at=timezone.now() + min(FIRST_PAUSE * 2**mail.attempts, LONGEST_PAUSE),
            error=one_line(f"{settings.EMAIL_HOST}:{settings.EMAIL_PORT}: {_worded(error)}", 300),
        )
        return False
    else:
        row.update(status=Mail.Status.SENT, due_at=timezone.now(), error="")
        return True
    finally:
        # A failure to say goodbye must not send the message twice.
        server.fail_silently = True
        server.close()


def _is_lasting(error: Exception) -> bool:
    """Whether this very message is refused. A wrong password or sender can be mended."""
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return all(code >= 500 for code, _ in error.recipients.values())
    return isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500


def _worded(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        error = smtplib.SMTPResponseException(*next(iter(error.recipients.values())))
    if isinstance(error, smtplib.SMTPResponseException):
        said = error.smtp_error
        return (
            f"{error.smtp_code} {said if isinstance(said, str) else said.decode(errors='replace')}"
        )
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
