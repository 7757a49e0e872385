"""What a connection can do and, for what it cannot, what the pool's admin has to set."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from django.utils import timezone

from matchmaking import bridge
from matchmaking.engine.mirror.changes import forms_for
from matchmaking.engine.mirror.config import StartdConfig
from matchmaking.formats.id_tokens import read_claims
from matchmaking.formats.text import storable
from matchmaking.models import Connection, Pool
from matchmaking.services.mirror.htcondor import (
    TOKEN_FILE,
    HTCondorError,
    access_to,
    connection_of,
    has_config_tool,
)

SECONDS = 15
MOST_SCHEDDS = 30
SETTABLE = "SETTABLE_ATTRS_ADMINISTRATOR"
STARTD_SETTINGS = [
    *("ENABLE_RUNTIME_CONFIG", "ENABLE_PERSISTENT_CONFIG", "PERSISTENT_CONFIG_DIR"),
    *(SETTABLE, f"STARTD.{SETTABLE}"),
]
READ_POOL = "Read machines"

Obstacle = Mapping[str, str]
Answer = Mapping[str, Any]


@dataclass(frozen=True)
class Finding:
    ability: str
    where: str
    problem: str = ""  # empty if it works
    remedy: str = ""  # lines of configuration, or a command
    is_action: bool = False  # a read-only connection does without it


class _Probe(NamedTuple):
    operation: str
    request: Mapping[str, object]
    judge: Callable[[Answer], Iterator[Finding]]


def connection_check(pool: Pool) -> None:
    began, connection = timezone.now(), connection_of(pool)
    owners = list(pool.owner_mappings.values_list("owner", flat=True))
    try:
        findings = list(_Check(connection, access_to(pool), owners).findings())
    except (bridge.BridgeError, HTCondorError) as error:
        findings = [Finding(READ_POOL, "collector", str(error))]
    stored = [
        {name: storable(it) if isinstance(it, str) else it for name, it in asdict(each).items()}
        for each in findings
    ]
    Connection.objects.filter(pk=connection.pk).update(checked_at=began, findings=stored)


def findings_grouped(connection: Connection) -> list[Finding]:
    """Those that differ only in their place are told once. Reading comes before acting."""
    places: defaultdict[Finding, list[str]] = defaultdict(list)
    for each in connection.findings:
        places[Finding(**each | {"where": ""})].append(each["where"])
    grouped = [replace(each, where=", ".join(where)) for each, where in places.items()]
    return sorted(grouped, key=lambda each: each.is_action)


class _Check:
    def __init__(self, connection: Connection, access: bridge.Access, owners: list[str]) -> None:
        self.access, self.owners = access, owners
        self.identity, self.account = connection.identity, connection.account
        claims = read_claims((access.tokens / TOKEN_FILE).read_text(encoding="ascii").strip())
        self.levels = claims.levels if claims else []

    def findings(self) -> Iterator[Finding]:
        listed = bridge.call(self.access, "probing.collector", seconds=SECONDS)
        yield self._permitted(READ_POOL, "collector", "READ", listed["obstacle"])
        if listed["obstacle"]:
            return
        for kind, ability in (("schedd", "Read jobs"), ("negotiator", "Read priorities")):
            if not listed[kind]:
                remedy = f"DAEMON_LIST = $(DAEMON_LIST) {kind.upper()}"
                yield Finding(ability, kind, f"The collector lists no {kind}.", remedy)
        probes = list(self._probes(listed))
        outcomes = bridge.call_all(self.access, [each[:2] for each in probes], SECONDS)
        for probe, outcome in zip(probes, outcomes, strict=True):
            failure = {"READ": {"kind": "failed", "message": outcome.error}}
            yield from probe.judge(outcome.answer or failure)

    def _probes(self, listed: Answer) -> Iterator[_Probe]:
        for ad in listed["schedd"][:MOST_SCHEDDS]:
            request = {"address": ad.get("MyAddress"), "owners": self.owners}
            judge = partial(self._schedd, f"schedd {ad.get('Name')}")
            yield _Probe("probing.schedd", request, judge)
        for ad in listed["negotiator"][:1]:
            request = {"address": ad.get("MyAddress"), "level": "ADMINISTRATOR"}
            yield _Probe("probing.daemon", request, self._negotiator)
        for machine, address in listed["startd"]:
            request = {"address": address, "level": "ADMINISTRATOR", "settings": STARTD_SETTINGS}
            yield _Probe("probing.daemon", request, partial(self._startd, f"machine {machine}"))

    def _schedd(self, where: str, found: Answer) -> Iterator[Finding]:
        yield self._permitted("Read jobs", where, "READ", found["READ"])
        if found["READ"]:
            return
        lack = "It keeps no history, so how jobs end is unknown.", "HISTORY = $(SPOOL)/history"
        yield Finding("Read history", where, *(() if found["HISTORY"] else lack))
        for ability, lacks in (
            ("Hold, release, remove and edit", self._lacks_to_act(found)),
            ("Submit for users", self._lacks_to_act(found) + self._lacks_to_submit(found)),
        ):
            yield _action(ability, where, lacks)

    def _lacks_to_act(self, found: Answer) -> list[tuple[str, str]]:
        lacks = [self._explained("WRITE", found["WRITE"])] if found["WRITE"] else []
        if not {self.account, self.identity} & set(_words(found["QUEUE_SUPER_USERS"])):
            remedy = f"QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) {self.account}"
            lacks.append((f"{self.account} is not a queue super user.", remedy))
        if found["users"] is not None and self.identity not in found["users"]:
            problem = f"It has no record of {self.account}, who must once submit a job there."
            remedy = (
                f"# Once, as the Unix account {self.account}:\n"
                "# echo queue | condor_submit executable=/bin/true hold=true -terse -\n"
                f"# condor_rm {self.account}"
            )
            lacks.append((problem, remedy))
        return lacks

    def _lacks_to_submit(self, found: Answer) -> list[tuple[str, str]]:
        setting = "QUEUE_SUPER_USER_MAY_IMPERSONATE"
        if found[setting] and not found["left_out"]:
            return []
        whom = ", ".join(found["left_out"]) or "owners who are new to it"
        names = "|".join(each.replace(".", r"\.") for each in self.owners) or "OWNER1|OWNER2"
        pattern = "|".join(filter(None, [found[setting], f"^({names})$"]))
        return [(f"{self.account} may not submit for {whom}.", f"{setting} = {pattern}")]

    def _negotiator(self, found: Answer) -> Iterator[Finding]:
        yield self._permitted("Read priorities", "negotiator", "READ", found["READ"])
        if not found["READ"]:
            yield _action("Set priority factors", "negotiator", self._lacks_to_administer(found))

    def _startd(self, where: str, found: Answer) -> Iterator[Finding]:
        if found["READ"]:
            yield _action("Drain", where, [self._explained("READ", found["READ"])])
            return
        lacks = self._lacks_to_administer(found)
        yield _action("Drain", where, lacks)
        yield _action("Set START and RANK", where, lacks + _lacks_to_configure(found))

    def _lacks_to_administer(self, found: Answer) -> list[tuple[str, str]]:
        obstacle = found["ADMINISTRATOR"]
        return [self._explained("ADMINISTRATOR", obstacle)] if obstacle else []

    def _permitted(self, ability: str, where: str, level: str, found: Obstacle | None) -> Finding:
        return Finding(ability, where, *(self._explained(level, found) if found else ()))

    def _explained(self, level: str, obstacle: Obstacle) -> tuple[str, str]:
        create = f"# On the central manager:\n# condor_token_create -identity {self.identity}"
        match obstacle["kind"]:
            case "denied" if self.levels and level not in self.levels:
                return f"The token is limited to {', '.join(self.levels)}.", create
            case "denied":
                remedy = f"ALLOW_{level} = $(ALLOW_{level}) {self.identity}"
                return f"{self.identity} has no {level} permission.", remedy
            case "issuer":
                issuer = f" of {obstacle['issuer']}" if obstacle["issuer"] else ""
                return f"It takes only tokens{issuer}, signed with one of its own keys.", create
            case "token":
                return "It rejects the token: altered, expired, revoked, or of another key.", create
            case "method":
                setting = "SEC_DEFAULT_AUTHENTICATION_METHODS"
                other = f"# Likewise SEC_{level}_AUTHENTICATION_METHODS, if it is set."
                return "It does not take IDTOKENS.", f"{setting} = $({setting}), IDTOKENS\n{other}"
            case "failed":
                return obstacle["message"], ""
        return "Nothing answers. Check the address, the firewall, and that it is running.", ""


def _lacks_to_configure(found: Answer) -> list[tuple[str, str]]:
    lacks = []
    settable = _words((found[f"STARTD.{SETTABLE}"] or found[SETTABLE]).upper())
    if "*" not in settable and (missing := [it for it in ("START", "RANK") if it not in settable]):
        remedy = f"STARTD.{SETTABLE} = {', '.join(settable + missing)}"
        lacks.append((f"It lets no admin set {' or '.join(missing)}.", remedy))
    config = StartdConfig({name: found[name] for name in STARTD_SETTINGS})
    if not any(map(config.allows, forms_for((), has_config_tool()))):
        remedy = "ENABLE_RUNTIME_CONFIG = true\n# Then restart the startd."
        lacks.append(("It takes no settings at run time.", remedy))
    return lacks


def _action(ability: str, where: str, lacks: list[tuple[str, str]]) -> Finding:
    problem, remedy = " ".join(it for it, _ in lacks), "\n".join(it for _, it in lacks)
    return Finding(ability, where, problem, remedy.strip(), is_action=True)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)
