"""Addresses, and the outbox."""

from datetime import datetime

from ninja import Field, Query, Router, Schema

from matchmaking.services.mail import outbox as mail
from poolweb.api.common import Page, Paging, UserRequest, user_named

router = Router(tags=["mail"])


class Address(Schema):
    email: str = Field(description="Empty for no mail")


class Message(Schema):
    id: int
    address: str
    kind: str
    subject: str
    created_at: datetime
    status: str = Field(description="waiting, sent or failed")
    attempts: int
    error: str


@router.put("mail/addresses/{username}")
def set_address(request: UserRequest, username: str, address: Address) -> Address:
    """Your own, or as an admin anyone's."""
    user = user_named(username)
    mail.address_set(actor=request.auth, user=user, email=address.email)
    return Address(email=user.email)


@router.get("mail")
def list_mail(request: UserRequest, paging: Query[Paging]) -> Page[Message]:
    """For admins: the messages of the last 30 days, without their bodies."""
    return paging.page(mail.outbox(request.auth), Message.from_orm)


@router.post("mail/test")
def send_test_mail(request: UserRequest) -> Message:
    """Puts a message to your own address in the outbox."""
    return Message.from_orm(mail.mail_test(actor=request.auth))


@router.post("mail/retry")
def retry_mail(request: UserRequest) -> dict[str, int]:
    """For admins: tries every message that has failed again now."""
    return {"messages": mail.mail_retry(actor=request.auth)}
