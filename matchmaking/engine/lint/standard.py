"""The attributes that HTCondor and poolweb give slots and jobs."""

import math
import re
from dataclasses import replace

from matchmaking.engine.lint.vocabulary import Side, Term, Vocabulary

KB, MB, GB = 2**10, 2**20, 2**30

# A ? marks an attribute that only some have, as against one that comes and goes with the state.
_SLOT = """
Activity text What the slot is doing in its State.
Arch text The kind of CPU.
ClockDay number The day of the week, from 0 for Sunday.
ClockMin number Minutes since midnight.
CondorLoadAvg number The load from the slot's job.
ConsoleIdle number Seconds since the console was used.
CoresPerSocket number Cores in each CPU socket.
Cpus number Cores; in a partitionable slot, those still free.
CurrentRank number The RANK of the slot's present job.
Disk number Scratch space, in KB.
DynamicSlot? boolean Whether it was cut from a partitionable slot.
EnteredCurrentActivity number When its Activity last changed.
EnteredCurrentState number When its State last changed.
FileSystemDomain text Machines with the same one share files.
GPUs? number GPUs; in a partitionable slot, those still free.
JobStart number When its present job started.
KeyboardIdle number Seconds since the keyboard or mouse was used.
KFlops number The speed of one core.
LoadAvg number The slot's share of the machine's load.
Machine text The machine's name.
Memory number Memory in MB; in a partitionable slot, what is still free.
Name text The slot's name, such as slot1@node1.
OpSys text The kind of operating system.
OpSysAndVer text The system's name and major version.
OpSysMajorVer number The system's major version.
OpSysName text The system's name, such as Debian.
PartitionableSlot? boolean Whether jobs get parts of it.
RemoteGroup text The accounting group of its present job.
RemoteOwner text The user of its present job, as name@domain.
RemoteUser text The user of its present job, as name@domain.
RemoteUserPrio number The priority of its present job's user; lower is better.
RemoteUserResourcesInUse number The cores that its present job's user holds.
SlotID number The slot's number on its machine, from 1.
SlotType text How the slot was made.
State text Where the slot stands with its owner and with jobs.
TotalCondorLoadAvg number The load from all the machine's jobs.
TotalCpus number The machine's cores.
TotalDisk number The machine's scratch space, in KB.
TotalGPUs number The machine's GPUs.
TotalJobRunTime number Seconds that its present job has run.
TotalLoadAvg number The machine's load.
TotalMemory number The machine's memory, in MB.
TotalSlotCpus number The slot's cores, free or not.
TotalSlotMemory number The slot's memory in MB, free or not.
TotalSlots number The machine's slots.
"""
_OTHER_SLOT = {
    "number": """CpuBusyTime CpuCacheSize CpuFamily CpuModelNumber CpusUsage CurrentTime
        DaemonStartTime DetectedCpus DetectedMemory DiskUsage DSlotId ExecutableSize
        ExpectedMachineGracefulDrainingBadput ExpectedMachineGracefulDrainingCompletion
        ExpectedMachineQuickDrainingBadput ExpectedMachineQuickDrainingCompletion FirstCore
        ImageSize JobPreemptions JobRetiresAt JobStarts JobUniverse LastBenchmark
        LastDrainStartTime LastDrainStopTime LastHeardFrom LastPeriodicCheckpoint MemoryUsage Mips
        MonitorSelfAge MyCurrentTime NumDynamicSlots NumPids OpSysReleaseNumber OpSysVer
        PreemptingRank RemoteExpectedRuntime RemoteGroupQuota RemoteGroupResourcesInUse
        ResidentSetSize RetirementTimeRemaining SlotTypeID Sockets TimeToLive TotalClaimRunTime
        TotalClaimSuspendTime TotalJobSuspendTime TotalSlotDisk TotalSlotGPUs TotalSlotSockets
        TotalSockets TotalVirtualMemory VirtualMemory""",
    "text": """AccountingGroup AgentAccount AssignedGPUs ClientMachine ConcurrencyLimits
        CondorPlatform CondorVersion DockerVersion DrainReason GlobalJobId
        HasFileTransferPluginMethods JavaVersion JobId MachineResources Microarch MyAddress MyType
        OpSysLegacy OpSysLongName OpSysRelease OpSysShortName PreemptedOwner
        PreemptingAccountingGroup PreemptingJobId PreemptingOwner PreemptingUser
        RemoteNegotiatingGroup RemoteScheddName SingularityVersion TargetType UidDomain
        UtsnameMachine UtsnameRelease UtsnameSysname""",
    "boolean": """AcceptedWhileDraining Draining HasAccountSwitching HasContainer? HasDocker?
        HasFileTransfer HasJava? HasJobDeferral HasMPI HasPinning HasSingularity? HasSshd
        HasSuspension HasUserNamespaces HasVM IsWakeAble NiceUser Offline RemoteAutoregroup""",
    "any": """AvailableGPUs CONTINUE CpuIsBusy DetectedGPUs IS_OWNER KILL MachineMaxVacateTime
        MaxJobRetirementTime PREEMPT Rank Requirements ReservationBackfill SlotWeight Start SUSPEND
        WANT_HOLD WANT_HOLD_REASON WANT_HOLD_SUBCODE WANT_SUSPEND WANT_VACATE
        WithinResourceLimits""",
}
_JOB = """
AccountingGroup? text The group and user that usage is charged to, as group.user.
AcctGroup? text The job's accounting group.
ClusterId number The number of its submission.
Cmd text Its program.
DiskUsage number The most disk that it has used, in KB.
EnteredCurrentStatus number When its JobStatus last changed.
ExitCode number What its program returned.
ExpectedRuntime? number The seconds that its user says it needs.
HoldReasonCode number Why it is held.
ImageSize number Its size in memory, in KB.
JobBatchName? text The name of its batch.
JobCurrentStartDate number When its latest run started.
JobPrio number The priority that its user gave it; higher is more urgent.
JobStatus number 1 idle, 2 running, 3 removed, 4 completed, 5 held, 7 suspended.
JobUniverse number 5 for an ordinary job.
MemoryUsage number The most memory that it has used, in MB.
NiceUser? boolean Whether it takes only what nobody else wants.
NumJobStarts number How often it has started.
Owner text Its user's name.
ProcId number Its number in its submission, from 0.
QDate number When it was submitted.
RemoteWallClockTime number Seconds that its ended runs took.
RequestCpus number The cores that it asks for.
RequestDisk number The disk that it asks for, in KB.
RequestGPUs? number The GPUs that it asks for.
RequestMemory number The memory that it asks for, in MB.
SubmitterGroup text The accounting group that it is negotiated in.
SubmitterUserPrio number Its user's priority; lower is better.
SubmitterUserResourcesInUse number The cores that its user holds.
TIER? text Its tier, for the priority recipe.
User text Its user, as name@domain.
"""
_OTHER_JOB = {
    "number": """AllowedExecuteDuration? AllowedJobDuration? BytesRecvd BytesSent CommittedSlotTime
        CommittedSuspensionTime CommittedTime CompletionDate CpusProvisioned CpusUsage
        CumulativeRemoteSysCpu CumulativeRemoteUserCpu CumulativeSlotTime CumulativeSuspensionTime
        CurrentHosts CurrentTime DAGManJobId? DeferralTime? DiskProvisioned DiskUsage_RAW
        ExecutableSize ExitSignal ExitStatus GPUsMaxCapability? GPUsMinCapability? GPUsMinMemory?
        GPUsMinRuntime? GPUsProvisioned GPUsUsage HoldReasonSubCode ImageSize_RAW
        JobCurrentStartExecutingDate JobLastStartDate JobLeaseDuration JobMaxRetries?
        JobMaxVacateTime? JobNotification JobRunCount JobStartDate JobSuccessExitCode?
        LastHoldReasonCode LastHoldReasonSubCode LastJobStatus LastMatchTime
        LastRemoteWallClockTime LastSuspensionTime LastVacateTime MaxHosts MemoryProvisioned
        MinHosts NumCkpts NumHolds NumJobCompletions NumJobMatches NumJobReconnects NumRestarts
        NumShadowExceptions NumShadowStarts NumSystemHolds NumVacates ProportionalSetSizeKb
        RemoteSysCpu RemoteUserCpu RequestSockets? ResidentSetSize ResidentSetSize_RAW ServerTime
        ShadowBday SubmitterGroupQuota SubmitterGroupResourcesInUse SubmittorPrio TotalSubmitProcs
        TotalSuspensions TransferInputSizeMB VacateReasonCode""",
    "text": """AcctGroupUser? Args Arguments ConcurrencyLimits? ContainerImage? DAGNodeName?
        DockerImage? Env Environment Err ExitReason FileSystemDomain GlobalJobId HoldReason In Iwd
        JobDescription? JobPlatform JobPlatformSource JobState LastHoldReason LastRemoteHost MyType
        NotifyUser? OsUser Out ReleaseReason RemoteHost RemoveReason Scheduler? ShouldTransferFiles
        SubmitterNegotiatingGroup TargetType TransferInput? TransferOutput? UserLog? VacateReason
        WaitReason WhenToTransferOutput x509UserProxySubject? x509UserProxyVOName?""",
    "boolean": """ExitBySignal InteractiveJob? JobCoreDumped MemoryRequestIsDefault?
        SubmitterAutoregroup TransferExecutable WantContainer? WantDocker?""",
    "any": """LeaveJobInQueue MaxJobRetirementTime NumHoldsByReason NumVacatesByReason OnExitHold
        OnExitRemove PeriodicHold PeriodicRelease PeriodicRemove PlatformIsEmulated PlatformSuits
        Rank RequireGPUs Requirements universal_binary""",
}
# Names that are made up from a CPU's features, a GPU's properties, or another attribute's name.
FAMILIES: dict[Side, re.Pattern[str]] = {
    "slot": re.compile(r"(has|runs|gpus|slot\d+)_\w+|(cuda|ocl|child|totaltime|monitorself)\w+"),
    "job": re.compile(r"(machineattr|match_|transfer|jobcurrent)\w+"),
}

# No other value is possible.
CHOICES = {
    "state": ("Owner", "Unclaimed", "Matched", "Claimed", "Preempting", "Backfill", "Drained"),
    "activity": ("Idle", "Busy", "Suspended", "Retiring", "Vacating", "Killing", "Benchmarking"),
    "slottype": ("Static", "Partitionable", "Dynamic"),
}
USUAL = {
    "arch": ("X86_64", "INTEL", "aarch64", "arm64", "ARM", "ppc64le", "PPC", "PPC64"),
    "opsys": ("LINUX", "WINDOWS", "OSX", "macOS", "FREEBSD"),
}
# Bytes in one of its units.
MEMORY_UNITS = {
    **dict.fromkeys(("memory", "totalmemory", "totalslotmemory", "detectedmemory"), MB),
    **dict.fromkeys(("requestmemory", "memoryusage", "memoryprovisioned"), MB),
    **dict.fromkeys(("imagesize", "residentsetsize", "imagesize_raw", "residentsetsize_raw"), KB),
}
DISK_UNITS = dict.fromkeys(("disk", "totaldisk", "totalslotdisk", "requestdisk", "diskusage"), KB)
UNITS = MEMORY_UNITS | DISK_UNITS
RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(UNITS, (0, math.inf)),
    **dict.fromkeys(("cpus", "gpus", "requestcpus", "requestgpus", "qdate"), (0, math.inf)),
    **dict.fromkeys(("loadavg", "totalloadavg", "numjobstarts", "procid"), (0, math.inf)),
    **dict.fromkeys(("slotid", "totalslots", "totalcpus"), (1, math.inf)),
    "clockday": (0, 6),
    "clockmin": (0, 1439),
    "jobstatus": (1, 7),
}


def _terms(described: str, others: dict[str, str]) -> dict[str, Term]:
    rows = [line.split(maxsplit=2) for line in described.strip().splitlines()]
    rows += [[name, kind, ""] for kind, names in others.items() for name in names.split()]
    terms = {}
    for marked, kind, description in rows:
        name = marked.removesuffix("?")
        term = Term(name, kind, description, is_optional=name != marked, is_standard=True)
        texts = (CHOICES | USUAL).get(name.lower(), ())
        terms[name.lower()] = replace(term, values=tuple(f'"{text}"' for text in texts))
    return terms


STANDARD = Vocabulary(_terms(_SLOT, _OTHER_SLOT), _terms(_JOB, _OTHER_JOB))
