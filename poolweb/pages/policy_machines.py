"""On a mirror's policy page: what each machine has, and what became of the last edit there."""

from collections import defaultdict
from dataclasses import dataclass

from matchmaking.engine.mirror.texts import OWN, templates_for
from matchmaking.engine.settings.scopes import PolicyScope, Scopes
from matchmaking.models import NegotiatorConfig, Pool, Startd
from matchmaking.services.mirror.live_policy import (
    MachineResult,
    live_snippet,
    machine_results,
    result_counts,
)
from poolweb.pages.policy_form import PolicyForm

FOLDS_SHOWN = 30
NAMES_SHOWN = 3
NAMES_LISTED = 200


@dataclass(frozen=True)
class Fold:
    """Machines that stand alike."""

    members: list[MachineResult]

    @property
    def first(self) -> MachineResult:
        return self.members[0]

    @property
    def label(self) -> str:
        return Startd.Result(self.first.result).label

    @property
    def shown(self) -> list[MachineResult]:
        return self.members[:NAMES_SHOWN]

    @property
    def listed(self) -> list[MachineResult]:
        return self.members[NAMES_SHOWN:NAMES_LISTED]

    @property
    def more(self) -> int:
        return max(0, len(self.members) - NAMES_SHOWN)

    @property
    def unlisted(self) -> int:
        return max(0, len(self.members) - NAMES_LISTED)


def machines_context(pool: Pool, scopes: Scopes, scope: PolicyScope) -> dict[str, object]:
    results = machine_results(pool, scopes, scope)
    alike: defaultdict[object, list[MachineResult]] = defaultdict(list)
    for each in results:
        alike[each.result, each.detail, each.values, *each.slot_types.items()].append(each)
    order = Startd.Result.values
    folds = sorted(alike.values(), key=lambda fold: (order.index(fold[0].result), -len(fold)))
    counts = result_counts(results).items()
    return {
        "results": [(result, Startd.Result(result).label, count) for result, count in counts],
        "has_failures": any(result in Startd.FAILED for result, _ in counts),
        "folds": list(map(Fold, folds[:FOLDS_SHOWN])),
        "not_shown": sum(map(len, folds[FOLDS_SHOWN:])),
        "snippet": live_snippet(scopes, scope) if templates_for(scopes, scope) else "",
        "negotiator": NegotiatorConfig.objects.filter(pool=pool).first(),
    }


def show_inherited(form: PolicyForm, scopes: Scopes, scope: PolicyScope) -> None:
    """An empty box leaves a machine its own value, not HTCondor's default."""
    wider = OWN | templates_for(scopes.replacing(scope, {}), scope)
    for name, template in wider.items():
        is_own = template == OWN[name]
        form.fields[name].widget.attrs["placeholder"] = "Each machine's own" if is_own else template
