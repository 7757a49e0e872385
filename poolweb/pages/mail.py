"""For admins: whether mail gets through."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST

from matchmaking.services.errors import ConflictError
from matchmaking.services.mail import outbox as mail
from poolweb.pages.common import Request, paged


def outbox(request: Request) -> HttpResponse:
    context = {
        "page": paged(request, mail.outbox(request.user)),
        "server": mail.mail_is_on() and f"{settings.EMAIL_HOST}:{settings.EMAIL_PORT}",
        "sender": settings.DEFAULT_FROM_EMAIL,
        "trouble": mail.mail_trouble(),
    }
    return render(request, "pages/mail.html", context)


@require_POST
def send_test(request: Request) -> HttpResponse:
    try:
        sent = mail.mail_test(actor=request.user)
        messages.success(request, f"A test message to {sent.address} is in the outbox.")
    except ConflictError as error:
        messages.warning(request, str(error))
    return redirect("mail" if request.user.is_admin else "account")


@require_POST
def retry(request: Request) -> HttpResponse:
    count = mail.mail_retry(actor=request.user)
    messages.success(request, f"{count:,} message{pluralize(count)} will be tried again now.")
    return redirect("mail")
