"""What HTCondor uses for a setting that no configuration file names."""

DEFAULTS = {
    # Choosing among slots
    "NEGOTIATOR_PRE_JOB_RANK": (
        "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory"
    ),
    "NEGOTIATOR_POST_JOB_RANK": (
        "(RemoteOwner =?= UNDEFINED) * (ifThenElse(isUndefined(KFlops), 1000, KFlops)"
        " - SlotID - 1.0e10 * (Offline =?= True))"
    ),
    "NEGOTIATOR_MATCHLIST_CACHING": "true",
    # Preemption
    "NEGOTIATOR_CONSIDER_PREEMPTION": "true",
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "false",
    "PREEMPTION_REQUIREMENTS": "false",
    "PREEMPTION_RANK": (
        "(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)"
    ),
    # Accounting
    "PRIORITY_HALFLIFE": "86400",
    "DEFAULT_PRIO_FACTOR": "1000",
    "NICE_USER_PRIO_FACTOR": "10000000000",
    "SLOT_WEIGHT": "Cpus",
    "CONCURRENCY_LIMIT_DEFAULT": "2308032",
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "true",
    "GROUP_ACCEPT_SURPLUS": "false",
    "GROUP_AUTOREGROUP": "false",
    # Slots
    "START": "true",
    "IS_OWNER": "false",
    "WANT_SUSPEND": "false",
    "SUSPEND": "false",
    "CONTINUE": "true",
    "PREEMPT": "false",
    "WANT_VACATE": "true",
    "KILL": "false",
    "CONSUMPTION_POLICY": "false",
    "MachineMaxVacateTime": "$(MaxVacateTime)",
    "CLAIM_WORKLIFE": "1200",
    "MATCH_TIMEOUT": "120",
    "KILLING_TIMEOUT": "30",
    # Not HTCondor's: the programs that a machine runs besides those for its own system and CPU
    "PLATFORM_COMPATIBILITY": (
        "ANY      ANY     runs  ANY    if-detected\n"
        "LINUX    X86_64  runs  INTEL  natively\n"
        "OSX      X86_64  runs  INTEL  natively until 10.14\n"
        "OSX      PPC64   runs  PPC    natively\n"
        "WINDOWS  X86_64  runs  INTEL  natively"
    ),
    # Timers
    "NEGOTIATOR_INTERVAL": "60",
    "NEGOTIATOR_CYCLE_DELAY": "20",
    "POLLING_INTERVAL": "5",
    "UPDATE_INTERVAL": "300",
    "PERIODIC_EXPR_INTERVAL": "60",
    # Hardware
    "NUM_CPUS": "$(DETECTED_CPUS_LIMIT)",
    "DETECTED_CPUS_LIMIT": "$(DETECTED_CPUS)",
    "RESERVED_MEMORY": "0",
    "DAEMON_LIST": "MASTER",
    # Words to write policies with
    "MINUTE": "60",
    "HOUR": "3600",
    "StateTimer": "(time() - EnteredCurrentState)",
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "StartIdleTime": "15 * $(MINUTE)",
    "ContinueIdleTime": "5 * $(MINUTE)",
    "MaxSuspendTime": "10 * $(MINUTE)",
    "MaxVacateTime": "10 * $(MINUTE)",
    "BackgroundLoad": "0.3",
    "HighLoad": "0.5",
    "SmallJob": "(TARGET.ImageSize < (15 * 1024))",
    "MediumJob": "(TARGET.ImageSize >= (15 * 1024) && TARGET.ImageSize < (50 * 1024))",
    "BigJob": "(TARGET.ImageSize >= (50 * 1024))",
    "STANDARD": "1",
    "VANILLA": "5",
    "MPI": "8",
    "VM": "13",
    "IsStandard": "(TARGET.JobUniverse == $(STANDARD))",
    "IsVanilla": "(TARGET.JobUniverse == $(VANILLA))",
    "IsMPI": "(TARGET.JobUniverse == $(MPI))",
    "IsVM": "(TARGET.JobUniverse == $(VM))",
    "IsWindows": "false",
}

# HTCondor acts on these values, yet `$(RANK)` and `if defined RANK` find nothing.
IMPLIED = {"RANK": "0", "MAXJOBRETIREMENTTIME": "0"}
