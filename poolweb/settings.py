"""Django's settings, fed by the environment. docs/operations/server.md lists the variables."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured
from django.http.request import split_domain_port

from poolweb.config import environment
from poolweb.config.mail import mail_server
from poolweb.config.sign_in import VARIABLES, sign_on_settings
from poolweb.data_folder import data_folder, require_writable, stored_secret

django_stubs_ext.monkeypatch()

# Half of the threads may be busy with transfers.
WEB_THREADS = 16
MAX_TRANSFERS = WEB_THREADS // 2
# A database host that has vanished is given up after 30 s. By default a connection would try to
# send for a quarter of an hour, and wait for an answer for two hours.
DATABASE_PATIENCE = {
    "connect_timeout": 5,
    "tcp_user_timeout": 30_000,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


def bundled(name: str) -> Path:
    """A wheel has templates and static files inside the package, a checkout beside it."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parent / name


def secret_key(folder: Path) -> str:
    """Also prepares the data folder."""
    try:
        require_writable(folder)
        (folder / "static").mkdir(exist_ok=True)
        if key := os.environ.get("POOLWEB_SECRET_KEY"):
            return environment.strong_key(key, "POOLWEB_SECRET_KEY")
        return environment.strong_key(stored_secret(folder), f"The key in {folder / 'secret-key'}")
    except OSError as error:
        raise ImproperlyConfigured(
            f"POOLWEB_DATA_DIR: cannot use {error.filename or folder}: {error.strerror}"
        ) from None


def postgresql(url: str) -> dict[str, Any]:
    try:
        database = dict(dj_database_url.parse(url))
    except ValueError:
        database = {}
    if not database.get("NAME"):
        raise ImproperlyConfigured("DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME")
    options: Any = database.get("OPTIONS", {})
    # A worker's process needs one connection, so only the web server has a pool of them.
    if os.environ.get("POOLWEB_ROLE") == "web":
        options["pool"] = {"min_size": 2, "max_size": WEB_THREADS + 4, "timeout": 10}
        # Else its pauses double, and it stays away as long again as the database did.
        options["pool"]["reconnect_timeout"] = 2
    elif os.environ.get("POOLWEB_ROLE") == "worker":
        database["CONN_MAX_AGE"] = None
    return database | {"OPTIONS": DATABASE_PATIENCE | options, "CONN_HEALTH_CHECKS": True}


def sqlite(path: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": path,
        "CONN_MAX_AGE": None,
        # Without IMMEDIATE, a transaction that reads and then writes fails instead of waiting.
        "OPTIONS": {
            "timeout": 60,
            "transaction_mode": "IMMEDIATE",
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        },
    }


environment.refuse_unknown(VARIABLES)
DATA_DIR = data_folder()
DATABASE_URL = environment.url("DATABASE_URL", "postgresql", "postgres")
REDIS_URL = environment.redis_url("REDIS_URL")
PUBLIC_URL = environment.site_url("POOLWEB_PUBLIC_URL")

DEBUG = environment.flag("POOLWEB_DEBUG")
SECRET_KEY = secret_key(DATA_DIR)
ALLOWED_HOSTS = [
    "localhost",
    "127.0.0.1",
    "[::1]",
    *filter(None, [split_domain_port(urlsplit(PUBLIC_URL).netloc)[0]]),
    *environment.hosts("POOLWEB_ALLOWED_HOSTS"),
]
TRUSTED_PROXIES = environment.networks("POOLWEB_TRUSTED_PROXIES")
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = PUBLIC_URL.startswith("https:")
SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc or None
# Health checks, and agents and commands on the server's own machine, come without the proxy.
SECURE_REDIRECT_EXEMPT = [r"^healthz$", r"^api/", r"^metrics"]
# Browsers' preload lists ask for a year, so by default nobody can put the site on one.
SECURE_HSTS_SECONDS = environment.whole_number("POOLWEB_HSTS_SECONDS", 180 * 86400)
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
if SECURE_SSL_REDIRECT and not TRUSTED_PROXIES and os.environ.get("POOLWEB_ROLE") == "web":
    raise ImproperlyConfigured(
        "With https:// in POOLWEB_PUBLIC_URL, set POOLWEB_TRUSTED_PROXIES to the address of the "
        "proxy that serves TLS"
    )
# Cookies ignore the port, so Django's usual names would clash with other sites on localhost.
SESSION_COOKIE_NAME = "poolweb_session"
CSRF_COOKIE_NAME = "poolweb_csrf"

DEFAULT_FROM_EMAIL = os.environ.get("POOLWEB_MAIL_FROM", "")
_mail = mail_server(os.environ.get("POOLWEB_MAIL_URL", ""), DEFAULT_FROM_EMAIL, PUBLIC_URL)
EMAIL_HOST, EMAIL_PORT = _mail.host, _mail.port
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = _mail.user, _mail.password
EMAIL_USE_TLS, EMAIL_USE_SSL = _mail.scheme == "smtp+starttls", _mail.scheme == "smtps"
EMAIL_TIMEOUT = 15

DATABASES = {
    "default": postgresql(DATABASE_URL) if DATABASE_URL else sqlite(DATA_DIR / "poolweb.sqlite3")
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "ninja",
    "matchmaking",
    "poolweb",
]
MIDDLEWARE = [
    "poolweb.web.stack_room.stack_room",
    "poolweb.web.proxies.real_client",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "poolweb.web.middleware.page_headers",
    "poolweb.web.middleware.reader_time_zone",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "poolweb.web.request_limits.request_limits",
    "poolweb.sign_in.proxy.session_follows_proxy",
    "poolweb.web.middleware.SignInRequired",
    "poolweb.web.middleware.RefusalPages",
]
ROOT_URLCONF = "poolweb.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [bundled("templates")],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "poolweb.pages.common.live_frame",
            ],
            "builtins": [
                "django.contrib.humanize.templatetags.humanize",
                "poolweb.templatetags.display",
                "poolweb.templatetags.frame",
                "poolweb.templatetags.records",
            ],
        },
    }
]
STATIC_URL = "/static/"
STATICFILES_DIRS = [bundled("static")]
# Files are served from where they are. `collectstatic` is only for a proxy that wants a copy.
WHITENOISE_USE_FINDERS = True
STATIC_ROOT = DATA_DIR / "static"
TEST_RUNNER = "poolweb.test_runner.PytestRunner"

AUTH_USER_MODEL = "matchmaking.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "UserAttributeSimilarity")
]
SIGN_ON = sign_on_settings(public_url=PUBLIC_URL, trusted_proxies=TRUSTED_PROXIES)
SESSION_ENGINE = "poolweb.sign_in.sessions"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "home"

TIME_ZONE = "UTC"
USE_I18N = False
# A submit's manifest may list many thousands of files.
DATA_UPLOAD_MAX_MEMORY_SIZE = 32 * 1024 * 1024
DATA_UPLOAD_MAX_NUMBER_FILES = 1000

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "poolweb.log_format.PlainFormatter",
            "format": "%(asctime)s %(levelname)s %(name)s: %(message)s",
        }
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {"django": {"handlers": [], "level": "ERROR"}},
}
