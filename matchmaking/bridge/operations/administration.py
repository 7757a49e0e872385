"""Draining machines and setting priorities, both of which need ADMINISTRATOR."""

import htcondor2

from matchmaking.bridge.session import Session


def drain(session: Session, machine: str, reason: str) -> None:
    startd = htcondor2.Startd(session.startd_ad(machine))
    startd.drainJobs(htcondor2.DrainType.Graceful, reason=reason)


def resume(session: Session, machine: str) -> None:
    htcondor2.Startd(session.startd_ad(machine)).cancelDrainJobs()


def set_factor(session: Session, name: str, factor: float) -> None:
    htcondor2.Negotiator(session.negotiator_ad()).setFactor(name, factor)


def reset_usage(session: Session, name: str | None) -> None:
    negotiator = htcondor2.Negotiator(session.negotiator_ad())
    if name is None:
        negotiator.resetAllUsage()
    else:
        negotiator.resetUsage(name)
