"""Reading slots, jobs and priorities."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import classad2
import htcondor2
from htcondor2.htcondor2_impl import _negotiator_command_return

from matchmaking.bridge.session import Session, ad_json

Ad = dict[str, Any]

_LOCATION = ["Name", "MyAddress", "CondorVersion", "UidDomain"]
# A startd adds these only as it sends its ads to the collector.
_ADDED_IN_UPDATES = ("DaemonStartTime", "DaemonLastReconfigTime", "MyAddress")


def slots(session: Session) -> Iterator[object]:
    """The other daemons' locations, then a list of ads for each machine."""
    ads = session.collector.query(htcondor2.AdType.Startd)
    yield daemons(session)
    yield from _by_machine(ads)


def daemons(session: Session) -> dict[str, list[Ad]]:
    kinds = {"schedd": htcondor2.AdType.Schedd, "negotiator": htcondor2.AdType.Negotiator}
    return {
        name: [ad_json(ad) for ad in session.collector.query(kind, projection=_LOCATION)]
        for name, kind in kinds.items()
    }


def slots_of(session: Session, *, machine: str) -> list[Ad]:
    """From its startds themselves, since the collector hears of a change a moment later."""
    found, wanted = [], f"Machine == {classad2.quote(machine)}"
    listed = session.collector.query(htcondor2.AdType.Startd, wanted, list(_ADDED_IN_UPDATES))
    for startd in {ad["MyAddress"]: ad for ad in listed}.values():
        added = {name: startd[name] for name in _ADDED_IN_UPDATES if name in startd}
        direct = htcondor2.Collector(startd).query(htcondor2.AdType.Startd)
        found += [added | ad_json(ad) for ad in direct]
    return found


def _by_machine(ads: Iterable[Any]) -> Iterator[list[Ad]]:
    """A startd that has moved is listed twice for a while; its newer ads count."""
    in_order = sorted(ads, key=lambda ad: ad.get("LastHeardFrom", 0))
    machines = defaultdict(list)
    for name, ad in sorted({str(ad.get("Name")): ad for ad in in_order}.items()):
        machines[str(ad.get("Machine") or name.rpartition("@")[2])].append(ad)
    return ([ad_json(ad) for ad in each] for each in machines.values())


def jobs(
    session: Session, *, address: str, version: str, since: str | None, most: int
) -> Iterator[object]:
    """What became of the history, its ads from oldest to newest, then the rest of the queue.

    The queue is read first: a job is written to the history before it leaves.
    """
    schedd = htcondor2.Schedd(classad2.ClassAd({"MyAddress": address, "CondorVersion": version}))
    queue, ended, error = schedd.query(), [], ""
    try:
        mark = classad2.ExprTree(f"GlobalJobId == {classad2.quote(since)}") if since else None
        ended = schedd.history(match=most, since=mark)
    except htcondor2.HTCondorException as refusal:
        error = str(refusal)
    newest = str(ended[0].get("GlobalJobId", "")) if ended else since
    yield {"newest": newest, "ended": len(ended), "error": error}
    yield from _merged(queue, ended)


def _merged(queue: list[Any], ended: list[Any]) -> Iterator[Ad]:
    gone = {str(ad.get("GlobalJobId")) for ad in ended}
    for ad in [*reversed(ended), *(ad for ad in queue if str(ad.get("GlobalJobId")) not in gone)]:
        data = ad_json(ad)
        data.pop("ServerTime", None)  # It would make every job look changed.
        yield data


def priorities(session: Session, *, address: str = "") -> Ad:
    """All users in one ad. `Negotiator.getPriorities` mangles it from ten users on."""
    address = address or session.negotiator_ad()["MyAddress"]
    return ad_json(_negotiator_command_return(address, htcondor2.Negotiator._GET_PRIORITY))
