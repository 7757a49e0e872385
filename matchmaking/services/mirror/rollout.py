"""Bringing a mirror's startds to the policy in force, and reading back what each one has."""

from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import Case, When
from django.utils import timezone

from matchmaking.engine.mirror.changes import Change, changes_for, forms_for, lacking, own_value
from matchmaking.engine.mirror.config import LASTING, NAMES_READ, RUNTIME, StartdConfig
from matchmaking.engine.mirror.texts import OWN
from matchmaking.engine.mirror.words import require_functions
from matchmaking.engine.settings.negotiator import SettingError
from matchmaking.formats.text import storable
from matchmaking.models import Pool, Startd
from matchmaking.services.bulk import save_all
from matchmaking.services.mirror.htcondor import connection_of, has_config_tool, htcondor_call_all
from matchmaking.services.mirror.refresh import machines_refresh
from matchmaking.services.mirror.startds import startds_align
from matchmaking.services.pools import any_pool_locked

AT_A_TIME = 128
READ_SECONDS = 10
SEND_SECONDS = 40
FIRST_RETRY = timedelta(seconds=5)
LAST_RETRY = timedelta(minutes=5)
SET_AGAIN = "It lost the edit, as at a restart, and was set again."
NO_TOOL = "It has a lasting value, which only condor_config_val can change. This server lacks it."

Result = Startd.Result
_FACTS = ["sent", "forms", "present", "own", "slot_types", "obstacles", "read_at"]


@dataclass
class _Visit:
    row: Startd
    has_tool: bool
    changes: list[Change] = field(default_factory=list)
    has_drifted: bool = False

    def take_reading(self, answer: dict[str, Any]) -> StartdConfig | None:
        row = self.row
        if "error" in answer:
            self.end(Result.UNREACHABLE, f"Cannot reach its startd: {answer['error']}")
            return None
        config = StartdConfig({key: storable(text) for key, text in answer["values"].items()})
        if not config.allows(RUNTIME):  # The switch is read once, so it has restarted.
            self.hold({name: set(forms) - {RUNTIME} for name, forms in row.forms.items()})
        for name in OWN:
            ours = [it[name] for it in (row.sent, row.wanted) if name in it and name in row.forms]
            row.present[name] = config.value(name)
            row.own[name] = own_value(name, config.value(name), ours, row.own.get(name))
            row.obstacles[name] = self._obstacle(config, name)
        row.slot_types, row.read_at = config.slot_types(), timezone.now()
        return config

    def plan(self, config: StartdConfig, may_send: bool) -> None:
        row = self.row
        changes = changes_for(
            config,
            wanted=row.wanted,
            sent=row.sent,
            own=row.own,
            held=row.forms,
            has_tool=self.has_tool,
        )
        self.has_drifted = any(it.text and it.text == row.sent.get(it.name) for it in changes)
        if not changes:
            self._end_well(SET_AGAIN if row.detail == SET_AGAIN else "")
        elif not may_send:
            self.end(Result.PENDING, "Nothing is sent until an admin allows actions.")
        elif why := next(filter(None, map(self._objection, changes)), ""):
            self.end(Result.REFUSED, why)
        else:
            self.changes = changes
            tried = {it.name: {*it.held, *(it.forms if it.text else ())} for it in changes}
            self.hold(row.forms | tried)

    def judge(self, answer: dict[str, Any], identity: str) -> None:
        row, refused = self.row, answer.get("refused", ())
        if "error" not in answer:
            self.hold(row.forms | answer.get("forms", {it.name: it.held for it in self.changes}))
        if "forms" in answer:
            taken = (it for it in self.changes if it.text and it.name not in refused)
            row.sent |= {it.name: it.text for it in taken}
        if (config := self.take_reading(answer)) is None:
            return
        if "unparsed" in answer:
            names = " and ".join(answer["unparsed"])
            self.end(Result.REFUSED, f"Not sent: HTCondor cannot parse {names} as it is there.")
        elif refused:
            why = row.obstacles[refused[0]] or _refusal(answer["is_admin"], identity)
            self.end(Result.REFUSED, why)
        elif names := " and ".join(lacking(config, row.wanted)):
            self.end(Result.IGNORED, f"It accepted {names}, yet still has another value.")
        else:
            self._end_well(SET_AGAIN if self.has_drifted else "")

    def hold(self, forms: dict[str, Any]) -> None:
        self.row.forms = {name: sorted(each) for name, each in forms.items() if each}
        self.row.sent = {name: it for name, it in self.row.sent.items() if name in self.row.forms}

    def end(self, result: Result, detail: str = "") -> None:
        row = self.row
        row.result, row.detail = result, detail
        row.failures = row.failures + 1 if result in Startd.FAILED else 0
        pause = min(FIRST_RETRY * 2 ** min(row.failures - 1, 10), LAST_RETRY)
        row.due_at = timezone.now() + pause if row.failures else None

    def _end_well(self, detail: str) -> None:
        forms = {form for each in self.row.forms.values() for form in each}
        result = Result.RUNTIME if RUNTIME in forms else Result.LASTING if forms else Result.OWN
        self.end(result, detail)

    def _obstacle(self, config: StartdConfig, name: str) -> str:
        forms = forms_for(self.row.forms.get(name, ()), self.has_tool)
        return config.obstacle([name], forms) if forms else NO_TOOL

    def _objection(self, change: Change) -> str:
        if not change.text:
            return NO_TOOL if LASTING in change.held and not self.has_tool else ""
        try:
            require_functions(change.name, change.text, self.row.release)
        except SettingError as error:
            return f"Not sent. {error}."
        return str(self.row.obstacles[change.name])


def policy_roll_out(*, pool: Pool) -> None:
    """Visits the startds that are due, those with an edit first. It may take minutes."""
    startds_align(pool)
    may_send = Pool.objects.get(pk=pool.pk).takes_actions
    if may_send:
        pool.startds.filter(result=Result.PENDING, due_at=None).update(due_at=timezone.now())
    due = pool.startds.order_by(Case(When(result=Result.PENDING, then=0), default=1), "due_at")
    began = timezone.now()
    # One that falls due meanwhile waits for the next round, so that failures keep out no newcomer.
    while rows := list(due.filter(due_at__lte=began)[:AT_A_TIME]):
        _visit_all(pool, rows)
        if due.filter(result=Result.PENDING, due_at__gt=began).exists():
            began = timezone.now()


def _visit_all(pool: Pool, rows: list[Startd]) -> None:
    has_tool = has_config_tool()
    visits, due_at = [_Visit(row, has_tool) for row in rows], {it.pk: it.due_at for it in rows}
    answers = _ask(pool, "of_startd", [{"address": row.address} for row in rows], READ_SECONDS)
    may_send = Pool.objects.get(pk=pool.pk).takes_actions
    for visit, answer in zip(visits, answers, strict=True):
        if config := visit.take_reading(answer):
            visit.plan(config, may_send)
    if sending := [visit for visit in visits if visit.changes]:
        _send(pool, sending)
    with any_pool_locked(pool.pk):
        now_due = dict(pool.startds.filter(pk__in=due_at).values_list("pk", "due_at"))
        save_all([row for row in rows if row.pk in now_due], _FACTS)
        # One that was edited meanwhile stays pending.
        settled = [row for row in rows if now_due.get(row.pk) == due_at[row.pk]]
        save_all(settled, ["result", "detail", "due_at", "failures"])


def _send(pool: Pool, visits: list[_Visit]) -> None:
    # If no answer comes, it is still known what may have to be taken off again.
    for visit in visits:
        pool.startds.filter(pk=visit.row.pk).update(**{it: getattr(visit.row, it) for it in _FACTS})
    orders = [{"address": it.row.address, "changes": [*map(asdict, it.changes)]} for it in visits]
    answers = _ask(pool, "change_startd", orders, SEND_SECONDS)
    identity = connection_of(pool).identity
    for visit, answer in zip(visits, answers, strict=True):
        visit.judge(answer, identity)
    # So that a preview made as soon as they show as applied starts from their new slots.
    machines_refresh(
        pool, sorted({it.row.machine for it in visits if it.row.result not in Startd.FAILED})
    )


def _ask(
    pool: Pool, operation: str, requests: list[dict[str, Any]], seconds: int
) -> list[dict[str, Any]]:
    orders = [(f"configs.{operation}", each | {"names": NAMES_READ}) for each in requests]
    return [it.answer or {"error": it.error} for it in htcondor_call_all(pool, orders, seconds)]


def _refusal(is_admin: bool, identity: str) -> str:
    if not is_admin:
        line = f"ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR) {identity}"
        return f"It needs {line}, then condor_reconfig."
    return (
        "Its settings allow the edit, yet it refused. ENABLE_RUNTIME_CONFIG and "
        "ENABLE_PERSISTENT_CONFIG take effect only when its startd restarts."
    )
