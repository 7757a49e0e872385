"""Where each user and accounting group stands now. Reading only."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace

from matchmaking.classad import (
    BudgetExceeded,
    ClassAd,
    ClassAdSyntaxError,
    evaluate_or_raise,
    is_true,
    parse,
)
from matchmaking.engine.fair_share.demand import Demand
from matchmaking.engine.fair_share.deserved import accounts_holding, deserved
from matchmaking.engine.fair_share.precedence import Precedence, Rival, precedence, serving_order
from matchmaking.engine.negotiation.groups import Group
from matchmaking.models import Pool, Submitter, User
from matchmaking.models.ads import submitter_ad
from matchmaking.models.policy import scopes_of
from matchmaking.models.submitters import standings_of
from matchmaking.services.accounting.shares import demand_latest
from matchmaking.services.checks import require_storable
from matchmaking.services.errors import InvalidError, NotFoundError
from matchmaking.services.mirror.owner_mappings import owner_name
from matchmaking.services.policy.playground import MAX_EXPRESSION

CPU_SECONDS = 3
TOO_COSTLY = "The constraint is too costly to evaluate."
STRICT_NOTE = "This holds among jobs of one level: NEGOTIATOR_STRICT_PRIORITY comes first."


@dataclass(frozen=True, eq=False)
class UserShare:
    """`wanted` and `deserved` are None until demand has been read."""

    submitter: Submitter
    name: str  # with its domain
    label: str
    group: str
    actual: float
    wanted: float | None
    deserved: float | None

    @property
    def ad(self) -> ClassAd:
        ad = submitter_ad(self.submitter)
        ad["AccountingGroup"] = self.group
        if self.wanted is not None and self.deserved is not None:
            ad.update({"Requested": self.wanted, "DeservedShare": round(self.deserved, 4)})
        return ad


@dataclass(frozen=True)
class GroupShare:
    """Its figures include its subgroups."""

    name: str
    depth: int  # 0 for the whole pool
    quota: str  # as set: slot weight, or a percentage
    effective_quota: float
    accepts_surplus: bool
    actual: float
    wanted: float | None
    deserved: float | None


class Standings:
    """Priorities and policy are the present ones, so an edit shows before demand is read again."""

    def __init__(self, pool: Pool) -> None:
        self.pool, self._scopes = pool, scopes_of(pool)
        reading = demand_latest(pool, self._scopes)
        self.demand_at = reading.at if reading else None
        demand = reading.demand if reading else Demand()
        self.total = demand.total
        submitters = {each.name_in(pool): each for each in pool.submitters.all()}
        standings, policy = standings_of(submitters.values(), pool), self._scopes.negotiator
        held = {
            name: each.in_use if pool.runs_jobs else demand.held.get(name, each.in_use)
            for name, each in submitters.items()
        }
        wanted: defaultdict[str, float] = defaultdict(float)
        for _, name, weight in demand.wants:
            wanted[name] += weight
        self._actual = accounts_holding(demand.held | held, standings, policy, self.total)
        self._wanted = accounts_holding(wanted, standings, policy, self.total)
        self._due = deserved(demand, standings, policy)
        self.users = [self._user(name, each) for name, each in submitters.items()]

    @property
    def groups(self) -> list[GroupShare]:
        """Each is followed by its subgroups. Empty where the policy names none."""
        trees = zip(self._actual.groups, self._wanted.groups, self._due.groups, strict=True)
        rows = [self._group(*each) for each in trees]
        rows[1:] = sorted(rows[1:], key=lambda row: row.name.lower().split("."))
        return rows if len(rows) > 1 else []

    def named(self, name: str) -> UserShare:
        for each in self.users:
            if name in (each.name, each.label):
                return each
        raise NotFoundError(f"No user named {name[:60]} has submitted to this pool.")

    def group_named(self, name: str) -> GroupShare:
        for each in self.groups:
            if each.name.lower() == name.lower():
                return each
        raise NotFoundError(f"GROUP_NAMES lists no group named {name[:60]}.")

    def pair(self, reader: User, name: str = "", other: str = "") -> list[UserShare]:
        """Unless named, the reader and the leader, or the two who hold most. There may be fewer."""
        places = {it.name: at for at, it in enumerate(serving_order(self._actual))}
        users = sorted(self.users, key=lambda it: (not (it.wanted or it.actual), places[it.name]))
        second = [self.named(other)] if other else []
        users = [it for it in users if it not in second]
        owner = owner_name(self.pool, reader)
        own = [it for it in users if owner and it.label in (owner, f"{it.group}.{owner}")]
        if not own and not name:
            users.sort(key=lambda it: -it.actual)
        first = [self.named(name)] if name else (own or users)[:1]
        return first + (second or [it for it in users if it not in first][:1])

    def compare(self, one: UserShare, other: UserShare) -> Precedence:
        if one is other:
            raise InvalidError("Choose two different users.", "other")
        first, second = (
            Rival(self._actual.submitter(it.name), it.submitter.factor, it.label)
            for it in (one, other)
        )
        found = precedence(self._actual, first, second, self._scopes.settings.half_life)
        if self._scopes.negotiator.strict_priority:
            return replace(found, outlook=f"{found.outlook} {STRICT_NOTE}".strip())
        return found

    def _user(self, name: str, submitter: Submitter) -> UserShare:
        account = self._actual.submitter(name)
        return UserShare(
            submitter=submitter,
            name=name,
            label=name.removesuffix(f"@{self.pool.domain}"),
            group=account.group.rule.name,
            actual=account.usage,
            wanted=self._wanted.submitter(name).usage if self.demand_at else None,
            deserved=self._due.submitter(name).usage if self.demand_at else None,
        )

    def _group(self, actual: Group, wanted: Group, due: Group) -> GroupShare:
        rule = actual.rule
        return GroupShare(
            name=rule.name,
            depth=len(list(actual.lineage())) - 1,
            quota=f"{100 * rule.quota:.10g}%" if rule.dynamic else f"{rule.quota:.10g}",
            effective_quota=actual.tree_quota,
            accepts_surplus=rule.accepts_surplus,
            actual=actual.tree_usage,
            wanted=wanted.tree_usage if self.demand_at else None,
            deserved=due.tree_usage if self.demand_at else None,
        )


def ads_passing(ads: list[ClassAd], constraint: str) -> list[ClassAd]:
    require_storable(constraint, "constraint", MAX_EXPRESSION)
    try:
        condition, deadline = parse(constraint, old_syntax=True), time.thread_time() + CPU_SECONDS
        passing = []
        for ad in ads:
            if time.thread_time() > deadline:
                raise InvalidError(TOO_COSTLY, "constraint")
            if is_true(evaluate_or_raise(condition, ad)):
                passing.append(ad)
    except ClassAdSyntaxError as error:
        raise InvalidError(f"The constraint: {error.message}.", "constraint") from None
    except BudgetExceeded:
        raise InvalidError(TOO_COSTLY, "constraint") from None
    return passing
