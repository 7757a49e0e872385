"""Reading the settings of a mirror's negotiator, so that our reckoning follows them."""

from datetime import timedelta

from django.utils import timezone

from matchmaking.engine.settings.checks import FREELY_NAMED
from matchmaking.engine.settings.negotiator import SettingError, false_limits
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.macros import MacroError
from matchmaking.formats.text import storable
from matchmaking.models import NegotiatorConfig, Pool
from matchmaking.services.mirror.htcondor import HTCondorError, htcondor_call

INTERVAL = timedelta(minutes=1)
NAMES_READ = (
    r"NEGOTIATOR_((PRE|POST)_JOB_RANK|CONSIDER_(EARLY_)?PREEMPTION|ALLOW_QUOTA_OVERSUBSCRIPTION)"
    r"|PREEMPTION_(REQUIREMENTS|RANK)|PRIORITY_HALFLIFE|(DEFAULT|NICE_USER)_PRIO_FACTOR"
    r"|GROUP_(QUOTA_(?!MAX_ALLOCATION_ROUNDS|ROUND_ROBIN_RATE).+|PRIO_FACTOR_.+)"
    r"|GROUP_(NAMES|(ACCEPT_SURPLUS|AUTOREGROUP)(_.+)?)"
    rf"|CONCURRENCY_LIMIT_DEFAULT|{FREELY_NAMED.pattern}"
)


def negotiator_config_read(*, pool: Pool) -> None:
    """If it fails, the last settings stay."""
    row, _ = NegotiatorConfig.objects.get_or_create(pool=pool)
    if row.due_at > timezone.now():
        return
    try:
        texts = htcondor_call(pool, "configs.of_negotiator", {"names": NAMES_READ})
    except HTCondorError as error:
        row.error = f"They could not be read: {error}"
    else:
        row.settings, row.error = usable({name: storable(text) for name, text in texts.items()})
    row.due_at = timezone.now() + INTERVAL
    row.save()


def usable(texts: dict[str, str]) -> tuple[dict[str, str], str]:
    """Those that our engine can follow, and a sentence about the others."""
    unrelated, left_out = false_limits(texts), []
    settings = {name: text for name, text in texts.items() if name.lower() not in unrelated}
    while True:
        try:
            scopes = Scopes(given=settings)
            _ = scopes.negotiator, scopes.settings
        except SettingError as error:
            if settings.pop(error.name.upper(), None) is None:
                return {}, f"They cannot be followed. {error}."
            left_out.append(error.name.upper())
        except MacroError as error:
            return {}, f"They cannot be followed: {error}."
        else:
            return settings, f"Not understood: {', '.join(left_out)}." if left_out else ""
