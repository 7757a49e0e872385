import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.db.models import F
from django.utils import timezone

from matchmaking.formats.hold_codes import HoldCode
from matchmaking.models import Job, Machine, Pool, User
from matchmaking.models.mail import BatchWatch, Mail
from matchmaking.services.jobs.actions import job_hold, job_release, job_remove
from matchmaking.services.jobs.names import jobs_named
from matchmaking.services.jobs.status import jobs_hold
from matchmaking.services.mail.alerts import alerts_raise
from matchmaking.services.mail.batches import batches_mail
from matchmaking.services.mail.delivery import outbox_send, sender_start
from matchmaking.services.mail.outbox import mail_queue, mail_test
from poolweb.config.mail import mail_server
from tests.pages.reading import as_user, error_beside, words
from tests.support.api import script_of
from tests.support.mail_server import MailServer
from tests.support.pool import Node, act, cycle, set_policy, submit


@pytest.fixture
def smtp(settings, admin, ann):
    with MailServer() as server:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", server.port
        settings.DEFAULT_FROM_EMAIL, settings.PUBLIC_URL = "pool@lab.test", "https://pool.test"
        for user in (admin, ann):
            user.email = f"{user}@lab.test"
            user.save()
        Pool.objects.update(ticking_since=timezone.now() - timedelta(days=1))
        yield server


def delivered(smtp):
    """Runs the chore and the sender, and returns what arrived."""
    before = len(smtp.messages)
    batches_mail(pool=Pool.objects.first())
    alerts_raise(pool=Pool.objects.first())
    outbox_send()
    return smtp.messages[before:]


def subjects(smtp):
    return [each["Subject"].removeprefix("[poolweb] ") for each in delivered(smtp)]


def fail(*names, reason="It ran out of memory."):
    jobs = jobs_named(Pool.objects.first(), names)
    jobs_hold(jobs, reason, HoldCode.JOB_OUT_OF_RESOURCES, 0, timezone.now())


def age(rows, field, **time):
    rows.update(**{field: F(field) - timedelta(**time)})


@pytest.mark.parametrize(
    ("notification", "told_of"),
    [
        ("never", []),
        ("complete", ["success", "failure"]),
        ("error", ["failure", "hold"]),
        ("always", ["success", "failure", "hold", "removal"]),
    ],
)
def test_notification_means_what_it_does_in_htcondor(smtp, ann, node, notification, told_of):
    for name in ("success", "failure", "hold", "removal", "own hold"):
        submit(ann, f"notification = {notification}", f"batch_name = {name}")
    fail("3")
    act(job_remove, ann, "4")
    act(job_hold, ann, "5")
    cycle()
    node.report()
    node.end("1.0")
    node.end("2.0", exit_code=3)
    assert sorted(each.split("(")[1].split(")")[0] for each in subjects(smtp)) == sorted(told_of)
    assert subjects(smtp) == []


def test_a_batch_gets_one_message_with_counts_reasons_and_a_link(smtp, ann, node):
    submit(ann, "notification = complete", "notify_user = other@else.test", count=3)
    act(job_remove, ann, "1.2", reason="not needed")
    cycle()
    node.report()
    node.end("1.0", exit_code=3)
    assert delivered(smtp) == []
    node.end("1.1")
    [message] = delivered(smtp)
    assert smtp.recipients == ["ann@lab.test"]
    assert message["Subject"] == "[poolweb] Batch 1 (true) has ended, 1 failed"
    link = "https://pool.test/pools/main/jobs/?submission=1"
    for said in ("2  completed", "1  removed", "1  exit code 3", "not needed", link):
        assert said in message.get_content()


def test_a_batch_held_job_by_job_sends_no_stream(smtp, ann, pool):
    submit(ann, "notification = error", count=4)
    for name in ("1.0", "1.1"):
        fail(name)
        assert subjects(smtp) == []
    age(Job.objects, "status_since", minutes=11)
    assert subjects(smtp) == ["Batch 1 (true) has 2 jobs held"]
    age(Job.objects, "status_since", hours=2)
    age(BatchWatch.objects, "hold_mailed_at", hours=2)
    for name in ("1.2", "1.3"):
        fail(name)
        assert subjects(smtp) == []
    for expected in (["Batch 1 (true) has 4 jobs held"], []):
        act(job_release, ann, "1")
        fail("1")
        assert subjects(smtp) == expected


def test_a_users_text_starts_no_header_and_no_line(smtp, ann, pool):
    submit(ann, "notification = error")
    pool.submissions.update(name="é\r\nBcc: other@else.test")
    fail("1", reason="a\r\n.\r\nQUIT\x1b[2J")
    [message] = delivered(smtp)
    assert "(é Bcc: other@else.test)" in message["Subject"]
    assert (message["Bcc"], smtp.recipients) == (None, ["ann@lab.test"])
    assert message.get_content_type() == "text/plain"
    assert "1  a . QUIT [2J" in message.get_content()


def test_what_passes_a_users_hourly_limit_is_mailed_later(smtp, ann, pool):
    for _ in range(30):
        mail_queue(ann, Mail.Kind.BATCH, "Earlier", [])
    Mail.objects.update(status=Mail.Status.SENT)
    submit(ann, "notification = always")
    act(job_remove, ann, "1")
    assert subjects(smtp) == []
    age(Mail.objects, "created_at", hours=1)
    assert subjects(smtp) == ["Batch 1 (true) has ended"]


def test_admins_hear_of_all_trouble_in_one_message_and_once_an_episode(smtp, admin, ann, pool):
    nodes = [Node(pool, name) for name in ("n1", "n2")]
    submit(ann, "requirements = false", count=3)
    cycle()
    assert subjects(smtp) == []
    age(Machine.objects, "reported_at", minutes=6)
    age(Job.objects, "status_since", hours=25)
    [message] = delivered(smtp)
    assert message["Subject"].endswith("Pool main: 2 silent machines and 1 long wait")
    assert "Batch 1 of ann: 3 waiting, for up to 25.0 hours. No machine" in message.get_content()
    assert smtp.recipients == ["admin@lab.test"]
    nodes[0].report()
    assert subjects(smtp) == []
    age(Machine.objects, "reported_at", minutes=6)
    assert subjects(smtp) == []
    age(Mail.objects, "created_at", minutes=16)
    assert subjects(smtp) == ["Pool main: 1 silent machine"]
    set_policy(admin, ALERT_WAIT_HOURS="0")
    age(Mail.objects, "created_at", minutes=16)
    submit(ann)
    age(Job.objects, "status_since", hours=25)
    assert subjects(smtp) == []


@pytest.mark.parametrize("kind", [Pool.Kind.SIMULATED, Pool.Kind.SNAPSHOT])
def test_the_demo_and_snapshots_send_nothing(smtp, ann, node, kind):
    submit(ann, "notification = always")
    fail("1")
    age(Machine.objects, "reported_at", hours=1)
    Pool.objects.update(kind=kind)
    assert delivered(smtp) == []


def test_a_refusing_server_is_tried_ever_more_slowly_and_shown_to_admins(smtp, admin, pool):
    smtp.answer = "451 Try later"
    mail = mail_test(actor=admin)
    for minutes in (1, 2, 4):
        Mail.objects.update(due_at=timezone.now())
        outbox_send()
        outbox_send()
        mail.refresh_from_db()
        assert round((mail.due_at - timezone.now()) / timedelta(minutes=1)) == minutes
    for url in ("/mail/", "/users/", "/account/"):
        assert "451 Try later" in words(as_user(admin).get(url))
    smtp.answer = "554 Never"
    as_user(admin).post("/mail/retry/")
    outbox_send()
    assert Mail.objects.get().status == Mail.Status.FAILED
    smtp.answer = "250 OK"
    script_of(admin).post("/api/mail/retry")
    assert subjects(smtp) == ["Test message"]
    assert [it["status"] for it in script_of(admin).get("/api/mail").json()["items"]] == ["sent"]


@pytest.mark.django_db(transaction=True)
def test_two_workers_write_and_send_each_message_once(smtp, ann, settings):
    for _ in range(8):
        submit(ann, "notification = always")
    fail("1", "2", "3", "4")
    act(job_remove, ann, "5", "6", "7", "8")
    age(Machine.objects.filter(pk=Node(Pool.objects.get()).machine.pk), "reported_at", hours=1)

    def work(_):
        try:
            delivered(smtp)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as workers:
        list(workers.map(work, range(2)))
    assert len({each["Subject"] for each in smtp.messages}) == len(smtp.messages) == 9

    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings.EMAIL_PORT, mail = mute.getsockname()[1], mail_test(actor=ann)
        sender_start()
        # The task has returned, while its thread still waits to be greeted.
        mute.settimeout(30)
        with mute.accept()[0]:
            [sender] = [each for each in threading.enumerate() if each.name == "mail"]
    sender.join()
    mail.refresh_from_db()
    assert (mail.status, "closed" in mail.error) == (Mail.Status.WAITING, True)


def test_a_server_that_never_answers_is_given_up_on(smtp, ann, settings):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        settings.EMAIL_PORT, settings.EMAIL_TIMEOUT = mute.getsockname()[1], 0.05
        mail_test(actor=ann)
        outbox_send()
    assert "timed out" in Mail.objects.get().error


def test_users_set_their_own_address_and_admins_anyones(smtp, admin, ann, bob, pool):
    assert error_beside(as_user(bob).post("/account/", {"email": "a@b.test, c@d.test"}), "email")
    as_user(bob).post("/account/", {"email": "bob@lab.test"})
    as_user(admin).post(f"/users/{ann.pk}/", {"email": "new@lab.test"})
    for address, status in (("x@lab.test\nBcc: y@lab.test", 400), ("bob@lab.test", 200)):
        put = script_of(bob).put("/api/mail/addresses/bob", {"email": address}, "application/json")
        assert put.status_code == status
    put = script_of(bob).put("/api/mail/addresses/ann", {"email": ""}, "application/json")
    assert put.status_code == as_user(bob).get("/mail/").status_code == 403
    assert User.objects.get(pk=ann.pk).email == "new@lab.test"
    assert [script_of(bob).post("/api/mail/test").status_code for _ in range(6)] == [200] * 5 + [
        409
    ]
    delivered(smtp)
    assert smtp.recipients == ["bob@lab.test"] * 5


def test_mail_is_off_by_default_and_a_submit_says_so(ann, node):
    text = "executable = /bin/true\nnotification = always\nqueue"
    answer = script_of(ann).post("/api/pools/main/submissions", {"text": text}, "application/json")
    assert answer.json()["warnings"][0].endswith("this pool sends no mail")
    assert not BatchWatch.objects.exists()


@pytest.mark.parametrize(
    ("url", "sender", "public", "said"),
    [
        ("mail.test", "a@b.test", "https://p.test", "must be smtp://"),
        ("smtps://me:hunter2@mail.test:port", "a@b.test", "https://p.test", "must be smtp://"),
        ("smtp://me:hunter2@mail.test", "a@b.test", "https://p.test", "in the clear"),
        ("smtp://mail.test", "", "https://p.test", "POOLWEB_MAIL_FROM"),
        ("smtp://mail.test", "a@b.test", "", "POOLWEB_PUBLIC_URL"),
    ],
)
def test_a_wrong_setting_stops_the_start_and_shows_no_password(url, sender, public, said):
    with pytest.raises(ImproperlyConfigured, match=said) as refusal:
        mail_server(url, sender, public)
    assert "hunter2" not in str(refusal.value)


def test_the_servers_address_is_decoded():
    server = mail_server(
        "smtp+starttls://a%40b:p%2Fq@mail.test", "Pool <a@b.test>", "https://p.test"
    )
    assert (server.user, server.password, server.port) == ("a@b", "p/q", 587)
