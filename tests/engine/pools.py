"""Small pools, written briefly."""

from matchmaking.classad import ClassAd, parse
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.snapshot import Snapshot, Standing
from matchmaking.engine.settings.negotiator import Policy

NOW = 1_750_000_000
FITS = "TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory"


def slot(start="true", rank="0", **attributes):
    usual = {"Cpus": 1, "Memory": 1024, "SlotID": 1, "CurrentRank": 0.0}
    texts = {"Start": start, "Rank": rank, "Requirements": "START", "SlotWeight": "Cpus"}
    return ClassAd(usual | {name: parse(text) for name, text in texts.items()} | attributes)


def claimed(user, **attributes):
    return slot(RemoteUser=f"{user}@x", RemoteOwner=f"{user}@x", **attributes)


def machine(cpus, memory=65536, **attributes):
    usual = {"PartitionableSlot": True, "MachineResources": "Cpus Memory Swap"}
    return slot(Cpus=cpus, Memory=memory, **usual | attributes)


def jobs(owner, count=1, requirements=FITS, **attributes):
    usual = {"Owner": owner, "RequestCpus": 1, "RequestMemory": 128, "Rank": 0.0, "ClusterId": 1}
    shared = ClassAd(usual | {"Requirements": parse(requirements)} | attributes)
    return [ClassAd({"ProcId": number, "JobStatus": 1}, shared) for number in range(count)]


def standing(priority=500.0, **bounds):
    return Standing(priority, 1000.0, **bounds)


def cycle(slots, queue, settings=None, closed=(), **standings):
    named = {f"{name}@x": it for name, it in standings.items()}
    snapshot = Snapshot(slots, queue, named, "x", closed)
    return negotiate(snapshot, Policy.from_settings(settings or {}), NOW)


def shares(plan):
    """The weight matched, by submitter."""
    weights = {}
    for match in plan.matches:
        name = match.submitter.removesuffix("@x")
        weights[name] = weights.get(name, 0) + match.weight
    return weights
