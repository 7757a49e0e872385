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
    "RANK": "0",
    "IS_OWNER": "false",
    "WANT_SUSPEND": "false",
    "SUSPEND": "false",
    "CONTINUE": "true",
    "PREEMPT": "false",
    "WANT_VACATE": "true",
    "KILL": "false",
    "CONSUMPTION_POLICY": "false",
    "MAXJOBRETIREMENTTIME": "0",
    "MachineMaxVacateTime": "600",
    "CLAIM_WORKLIFE": "1200",
    "MATCH_TIMEOUT": "120",
    "KILLING_TIMEOUT": "30",
    # Timers
    "NEGOTIATOR_INTERVAL": "60",
    "NEGOTIATOR_CYCLE_DELAY": "20",
    "POLLING_INTERVAL": "5",
    "UPDATE_INTERVAL": "300",
}
