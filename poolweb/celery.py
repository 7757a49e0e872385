"""The Celery app. The broker carries only "there is work to do"; the database says what work."""

import os
import sys
from contextlib import suppress
from typing import Any

import psutil
from celery import Celery
from celery.signals import task_postrun, task_prerun, worker_shutting_down
from django.conf import settings
from django.db import close_old_connections

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "poolweb.settings")
# Django's checks would load every page and route into each worker and beat.
os.environ.setdefault("CELERY_SKIP_CHECKS", "1")

TICK_SECONDS = 5
MAIL_SECONDS = 5
CHORES_SECONDS = 30
SWEEP_SECONDS = 600

app = Celery("poolweb")
app.set_default()
app.conf.update(
    broker_url=settings.REDIS_URL or "memory://localhost",
    # A request that publishes must fail within a second when Redis is down or frozen.
    broker_transport_options=(
        {"socket_timeout": 1, "socket_connect_timeout": 1, "max_retries": 0}
        if settings.REDIS_URL
        else {"polling_interval": 0.05}
    ),
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    task_publish_retry=False,
    task_ignore_result=True,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    imports=["matchmaking.tasks"],
    beat_scheduler="celery.beat:Scheduler",
    beat_schedule={
        "tick": {
            "task": "matchmaking.tasks.tick",
            "schedule": TICK_SECONDS,
            # Ticks that piled up while no worker ran are dropped.
            "options": {"expires": TICK_SECONDS},
        },
        "chores": {
            "task": "matchmaking.tasks.do_chores",
            "schedule": CHORES_SECONDS,
            "options": {"expires": CHORES_SECONDS},
        },
        "mail": {
            "task": "matchmaking.tasks.send_mail",
            "schedule": MAIL_SECONDS,
            "options": {"expires": MAIL_SECONDS},
        },
        "sweep": {
            "task": "matchmaking.tasks.sweep_storage",
            "schedule": SWEEP_SECONDS,
            "options": {"expires": SWEEP_SECONDS},
        },
    },
)


# Else Celery connects anew for each task, which costs as much as a small pool's cycle.
app.conf["CELERY_DB_REUSE_MAX"] = sys.maxsize


@task_prerun.connect
@task_postrun.connect
def check_connections(task: Any, **_: object) -> None:
    """As Django does around a request."""
    if not task.request.is_eager:
        close_old_connections()


@worker_shutting_down.connect
def quit_if_idle(**_: object) -> None:
    """With no task to finish, there is no reason to wait for children that may be starting."""
    from celery.worker.state import active_requests

    if not active_requests:
        for child in psutil.Process().children():
            with suppress(psutil.NoSuchProcess):
                child.kill()
        os._exit(0)
