"""The product's settings, cut off from the developer's own data, database and broker."""

import atexit
import os
import shutil
import tempfile

from tests.support.backends import Postgres

for name in list(os.environ):
    if name.startswith("POOLWEB_") or name in ("DATABASE_URL", "REDIS_URL"):
        del os.environ[name]

os.environ["POOLWEB_DATA_DIR"] = tempfile.mkdtemp(prefix="poolweb-test-")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its threads spin in every process that starts.
atexit.register(shutil.rmtree, os.environ["POOLWEB_DATA_DIR"], ignore_errors=True)

from poolweb.settings import *  # noqa: E402, F403
from poolweb.settings import DATA_DIR, DATABASES, postgresql  # noqa: E402

# Started by the first test that needs a database.
TEST_POSTGRES = Postgres() if Postgres.programs() else None
if TEST_POSTGRES and os.environ.get("TEST_DATABASE") != "sqlite":
    DATABASES["default"] = postgresql(TEST_POSTGRES.url("postgres"))
else:
    # A file, since threads that share a database in memory do not wait for each other.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_DIR / "test.sqlite3")}

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
