import pytest
from django.utils import timezone

from matchmaking.models import AccessLink, ApiToken, Job
from matchmaking.services.accounts import users as accounts
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from tests.support.pool import job, submit


def test_an_invitation_works_until_the_password_is_set(admin):
    user, secret = accounts.user_invite(actor=admin, username="carol")
    assert accounts.link_find(secret).user == user
    with pytest.raises(InvalidError, match="too short"):
        accounts.password_set(user=user, password="abc")
    accounts.password_set(user=user, password="a long enough one")
    with pytest.raises(NotFoundError):
        accounts.link_find(secret)


def test_a_link_expires(admin):
    _, secret = accounts.user_invite(actor=admin, username="carol")
    AccessLink.objects.update(expires_at=timezone.now())
    with pytest.raises(NotFoundError):
        accounts.link_find(secret)


@pytest.mark.parametrize("name", ["admin", "Carol", "a@b", "a b", "", "x" * 65, "a\0"])
def test_a_name_that_is_taken_or_unfit_for_an_owner_is_refused(admin, name):
    with pytest.raises(InvalidError):
        accounts.user_invite(actor=admin, username=name)


def test_a_leaver_loses_tokens_and_their_jobs_are_held(admin, ann, pool):
    token = accounts.token_create(user=ann, name="laptop")
    submit(ann)
    assert accounts.user_deactivate(actor=admin, user=ann) == 1
    accounts.user_reactivate(actor=admin, user=ann)
    assert accounts.token_authenticate(token) is None
    assert job("1.0").status == Job.Status.HELD


def test_an_admin_cannot_lock_themselves_out(admin):
    with pytest.raises(ConflictError):
        accounts.user_deactivate(actor=admin, user=admin)
    with pytest.raises(ConflictError):
        accounts.user_update(actor=admin, user=admin, is_admin=False, unix_account="")


def test_jobs_cannot_be_mapped_to_root(admin, ann):
    with pytest.raises(InvalidError, match="other than root"):
        accounts.user_update(actor=admin, user=ann, is_admin=False, unix_account="root")


@pytest.mark.parametrize(
    "service", [accounts.user_deactivate, accounts.user_reactivate, accounts.password_reset]
)
def test_users_cannot_manage_users(ann, bob, service):
    with pytest.raises(ForbiddenError):
        service(actor=ann, user=bob)


def test_tokens_are_stored_hashed_and_revoked_only_by_their_user(ann, bob):
    secret = accounts.token_create(user=ann, name="laptop")
    token = ApiToken.objects.get()
    assert secret != token.digest
    with pytest.raises(NotFoundError):
        accounts.token_revoke(user=bob, token_id=token.pk)
    assert accounts.token_authenticate(secret) == ann
    accounts.token_revoke(user=ann, token_id=token.pk)
    assert accounts.token_authenticate(secret) is None


def test_each_start_of_the_server_ends_the_last_ones_link_and_token(db):
    old_link, old_token = accounts.console_access()
    link, token = accounts.console_access()
    assert accounts.token_authenticate(token) == accounts.link_find(link).user
    assert accounts.token_authenticate(old_token) is None
    with pytest.raises(NotFoundError):
        accounts.link_find(old_link)


def test_a_password_reset_ends_the_users_tokens_too(admin, ann):
    token = accounts.token_create(user=ann, name="laptop")
    accounts.password_reset(actor=admin, user=ann)
    assert accounts.token_authenticate(token) is None
