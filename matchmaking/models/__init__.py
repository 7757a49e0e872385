"""The pool's records. Only `matchmaking.services` writes them."""

from matchmaking.models.accounts import AccessLink, ApiToken, FailureCount, Identity, User
from matchmaking.models.audit import AuditRecord
from matchmaking.models.connections import Connection, Daemon, OwnerMapping
from matchmaking.models.cycles import Cycle
from matchmaking.models.files import OutputFile, Upload
from matchmaking.models.handovers import Handover, Retrieval
from matchmaking.models.imports import Import
from matchmaking.models.installation import Installation
from matchmaking.models.jobs import Job, JobEvent, Submission
from matchmaking.models.live_policy import NegotiatorConfig, Startd
from matchmaking.models.machine_events import MachineEvent
from matchmaking.models.machine_groups import MachineGroup
from matchmaking.models.machines import JoinToken, Machine, Slot
from matchmaking.models.mail import Alert, BatchWatch, Mail
from matchmaking.models.maintenance import MaintenanceWindow
from matchmaking.models.policy import PolicyRevision
from matchmaking.models.pools import Pool
from matchmaking.models.reservations import Reservation
from matchmaking.models.runs import Preemption, Run
from matchmaking.models.samples import Sample
from matchmaking.models.server_pulse import AwaitedMachine, ServerPulse
from matchmaking.models.shares import DemandReading, ShareSample
from matchmaking.models.simulations import Simulation
from matchmaking.models.submit_templates import SubmitContext, SubmitTemplate
from matchmaking.models.submitters import Submitter
from matchmaking.models.usage import UsageTotal

__all__ = [
    "AccessLink",
    "Alert",
    "ApiToken",
    "AuditRecord",
    "AwaitedMachine",
    "BatchWatch",
    "Connection",
    "Cycle",
    "Daemon",
    "DemandReading",
    "FailureCount",
    "Handover",
    "Identity",
    "Import",
    "Installation",
    "Job",
    "JobEvent",
    "JoinToken",
    "Machine",
    "MachineEvent",
    "MachineGroup",
    "Mail",
    "MaintenanceWindow",
    "NegotiatorConfig",
    "OutputFile",
    "OwnerMapping",
    "PolicyRevision",
    "Pool",
    "Preemption",
    "Reservation",
    "Retrieval",
    "Run",
    "Sample",
    "ServerPulse",
    "ShareSample",
    "Simulation",
    "Slot",
    "Startd",
    "Submission",
    "SubmitContext",
    "SubmitTemplate",
    "Submitter",
    "Upload",
    "UsageTotal",
    "User",
]
