"""The pool's records. Only `matchmaking.services` writes them."""

from matchmaking.models import (  # noqa: F401
    machine_events,
    mail,
    maintenance,
    samples,
    shares,
    submit_templates,
)
from matchmaking.models.accounts import AccessLink, ApiToken, User
from matchmaking.models.audit import AuditRecord
from matchmaking.models.cycles import Cycle
from matchmaking.models.files import OutputFile, Upload
from matchmaking.models.imports import Import
from matchmaking.models.jobs import Job, JobEvent, Submission
from matchmaking.models.machine_groups import MachineGroup
from matchmaking.models.machines import JoinToken, Machine, Slot
from matchmaking.models.policy import PolicyRevision
from matchmaking.models.pools import Pool
from matchmaking.models.reservations import Reservation
from matchmaking.models.runs import Preemption, Run
from matchmaking.models.simulations import Simulation
from matchmaking.models.submitters import Submitter

__all__ = [
    "AccessLink",
    "ApiToken",
    "AuditRecord",
    "Cycle",
    "Import",
    "Job",
    "JobEvent",
    "JoinToken",
    "Machine",
    "MachineGroup",
    "OutputFile",
    "PolicyRevision",
    "Pool",
    "Preemption",
    "Reservation",
    "Run",
    "Simulation",
    "Slot",
    "Submission",
    "Submitter",
    "Upload",
    "User",
]
