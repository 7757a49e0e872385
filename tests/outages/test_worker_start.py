import os
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.backends import Redis
from tests.support.waiting import PATIENCE_SECONDS, wait_for

# As on a loaded machine, its children take long to start.
WORKER = """
import os, time
os.register_at_fork(after_in_child=lambda: time.sleep(1000))
from poolweb.celery import app
app.start(["--quiet", "worker", "--concurrency=1", "--without-gossip", "--without-mingle"])
"""


@pytest.mark.skipif(not Redis.program(), reason="Redis is not installed")
def test_a_worker_that_is_still_starting_ends_on_sigterm(tmp_path):
    redis = Redis()
    redis.start()
    env = os.environ | {"REDIS_URL": redis.url, "POOLWEB_DATA_DIR": str(tmp_path)}
    env["DJANGO_SETTINGS_MODULE"] = "poolweb.settings"
    family = [worker := psutil.Popen([sys.executable, "-c", WORKER], env=env)]
    try:
        family += wait_for(lambda: [it for it in worker.children() if WORKER in it.cmdline()])
        worker.terminate()
        assert worker.wait(PATIENCE_SECONDS) == 0
    finally:
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        redis.stop()
