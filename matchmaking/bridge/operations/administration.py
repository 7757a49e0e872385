"""Draining machines and setting priorities, both of which need ADMINISTRATOR."""

import htcondor2

from matchmaking.bridge.errors import BridgeError
from matchmaking.bridge.session import Session


def drain(session: Session, machines: list[str], reason: str | None) -> dict[str, str]:
    """With no reason, they resume. Returns why it failed, for each machine where it did."""
    failures = {}
    for machine in machines:
        try:
            startd = htcondor2.Startd(session.startd_ad(machine))
            if reason is None:
                startd.cancelDrainJobs()
            else:
                startd.drainJobs(htcondor2.DrainType.Graceful, reason=reason)
        except (htcondor2.HTCondorException, BridgeError) as error:
            failures[machine] = str(BridgeError(str(error)))
    return failures


def set_factor(session: Session, name: str, factor: float) -> None:
    htcondor2.Negotiator(session.negotiator_ad()).setFactor(name, factor)


def reset_usage(session: Session, name: str | None) -> None:
    negotiator = htcondor2.Negotiator(session.negotiator_ad())
    if name is None:
        negotiator.resetAllUsage()
    else:
        negotiator.resetUsage(name)
