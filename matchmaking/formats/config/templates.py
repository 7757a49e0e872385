"""`use CATEGORY : Name(arguments)`: each template yields settings with HTCondor's expressions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from matchmaking.formats.config.defaults import DEFAULTS

Definitions = Iterator[tuple[str, str]]


class TemplateError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Use:
    """A template's definitions take effect one by one, so `is_defined` sees the earlier ones."""

    arguments: Sequence[str]
    is_defined: Callable[[str], bool]

    def argument(self, number: int, default: str) -> str:
        return "".join(self.arguments[number - 1 : number]) or default

    def rest(self, number: int) -> str:
        return ", ".join(self.arguments[number - 1 :])


Template = Callable[[Use], Definitions]


def fixed(**settings: str) -> Template:
    return lambda use: iter(settings.items())


nothing = fixed()


def daemons(names: str) -> Template:
    return fixed(DAEMON_LIST=f"$(DAEMON_LIST) {names}")


def partitionable_slot(use: Use) -> Definitions:
    number = use.argument(1, "1")
    yield f"NUM_SLOTS_TYPE_{number}", "1"
    yield f"SLOT_TYPE_{number}_PARTITIONABLE", "true"
    yield f"SLOT_TYPE_{number}", use.rest(2) or "100%"


def static_slots(use: Use) -> Definitions:
    number = use.argument(1, "1")
    yield f"NUM_SLOTS_TYPE_{number}", use.argument(2, "$(NUM_CPUS)")
    yield f"SLOT_TYPE_{number}_PARTITIONABLE", "false"
    yield f"SLOT_TYPE_{number}", use.rest(3)


def gpus(use: Use) -> Definitions:
    command = f"$(LIBEXEC)/condor_gpu_discovery {use.argument(1, '')} -properties"
    yield "MACHINE_RESOURCE_INVENTORY_GPUs", f"{command} $(GPU_DISCOVERY_EXTRA)"
    variables = "GPU_DEVICE_ORDINAL=/(CUDA|OCL)//  CUDA_VISIBLE_DEVICES=/CUDA//"
    yield "ENVIRONMENT_FOR_AssignedGPUs", variables
    yield "ENVIRONMENT_VALUE_FOR_UnAssignedGPUs", "10000"


policy_fragments = fixed(
    PolicyExprFragments="1",
    ActivationTimer="ifThenElse(JobStart =!= UNDEFINED, (time() - JobStart), 0)",
    LastCkpt="(time() - LastPeriodicCheckpoint)",
    NonCondorLoadAvg="(LoadAvg - CondorLoadAvg)",
    CpuBusy="($(NonCondorLoadAvg) >= $(HighLoad))",
    CpuIdle="($(NonCondorLoadAvg) <= $(BackgroundLoad))",
    ConsoleBusy="(ConsoleIdle < $(MINUTE))",
    KeyboardBusy="(KeyboardIdle < $(MINUTE))",
    KeyboardNotBusy="($(KeyboardBusy) == False)",
    JustCPU="($(CpuBusy) && ($(KeyboardBusy) == False))",
    MachineBusy="($(CpuBusy) || $(KeyboardBusy))",
)

DESKTOP = {
    "START": (
        "((KeyboardIdle > $(StartIdleTime))"
        ' && ($(CpuIdle) || (State != "Unclaimed" && State != "Owner")))'
    ),
    "WANT_SUSPEND": "($(SmallJob) || $(KeyboardNotBusy) || $(IsVanilla)) && ($(SUSPEND))",
    "SUSPEND": "($(KeyboardBusy) || (($(CpuBusyTimer) > 120) && $(ActivationTimer) > 90))",
    "CONTINUE": "($(CpuIdle) && ($(ActivityTimer) > 10) && (KeyboardIdle > $(ContinueIdleTime)))",
    "PREEMPT": (
        '(((Activity == "Suspended") && ($(ActivityTimer) > $(MaxSuspendTime)))'
        " || (SUSPEND && (WANT_SUSPEND == False)))"
    ),
    "WANT_VACATE": "$(ActivationTimer) > 600 || $(IsVanilla)",
    "KILL": "False",
    "MaxJobRetirementTime": "0",
}
# The University of Wisconsin's variant, whose values older configs name one by one.
UWCS = DESKTOP | {
    "SUSPEND": DESKTOP["SUSPEND"].replace("120", "2 * $(MINUTE)"),
    "WANT_VACATE": "($(ActivationTimer) > 10 * $(MINUTE) || $(IsVanilla))",
    "NEGOTIATOR_PRE_JOB_RANK": DEFAULTS["NEGOTIATOR_PRE_JOB_RANK"],
    "NEGOTIATOR_POST_JOB_RANK": DEFAULTS["NEGOTIATOR_POST_JOB_RANK"],
    "PREEMPTION_RANK": DEFAULTS["PREEMPTION_RANK"],
    "PREEMPTION_REQUIREMENTS": (
        "((SubmitterGroup =?= RemoteGroup) && ($(StateTimer) > (1 * $(HOUR)))"
        " && (RemoteUserPrio > TARGET.SubmitterUserPrio * 1.2)) || (MY.NiceUser == True)"
    ),
}
NEVER_INTERRUPT = {
    "START": "True",
    "WANT_SUSPEND": "False",
    "SUSPEND": "False",
    "CONTINUE": "True",
    "PREEMPT": "False",
    "WANT_VACATE": "True",
    "KILL": "False",
    "PREEMPTION_REQUIREMENTS": "False",
    "CLAIM_WORKLIFE": "1200",
}


def _load_timer(use: Use) -> Definitions:
    if not use.is_defined("PolicyExprFragments"):
        yield from policy_fragments(use)
    yield "STARTD_LATCH_EXPRS", "$(STARTD_LATCH_EXPRS) CpuBusy"
    yield "CpuBusyTimer", "IfThenElse(CpuBusyValue is 1, time() - CpuBusyTime, 0)"


def desktop(use: Use) -> Definitions:
    yield from _load_timer(use)
    yield from DESKTOP.items()
    yield "IS_OWNER", "(START =?= False)"
    yield "CLAIM_WORKLIFE", ""
    yield "SLOTS_CONNECTED_TO_KEYBOARD", "1000000"
    yield "SLOTS_CONNECTED_TO_CONSOLE", "1000000"


def uwcs_values(use: Use) -> Definitions:
    yield from _load_timer(use)
    yield from ((f"UWCS_{name}", text) for name, text in UWCS.items())


def uwcs_desktop(use: Use) -> Definitions:
    yield from uwcs_values(use)
    yield from ((name, f"$(UWCS_{name})") for name in UWCS)
    yield "IS_OWNER", "(START =?= False)"
    yield "SLOTS_CONNECTED_TO_KEYBOARD", "1024*1024"


def testing_values(use: Use) -> Definitions:
    values = NEVER_INTERRUPT | {"PREEMPTION_RANK": "0", "PERIODIC_CHECKPOINT": "False"}
    yield from ((f"TESTINGMODE_{name}", text) for name, text in values.items())


def limit_job_runtimes(use: Use) -> Definitions:
    yield "MAX_JOB_RUNTIME", use.argument(1, "24*3600")
    yield "MaxJobRetirementTime", "$(MAX_JOB_RUNTIME)+120"
    overrun = "((time() - EnteredCurrentActivity) > $(MAX_JOB_RUNTIME))"
    yield "PREEMPT", f'(Activity == "Busy") && {overrun}'


def _joined(use: Use, name: str, clause: str, operator: str) -> tuple[str, str]:
    return name, f"{clause} {operator} $({name})" if use.is_defined(name) else clause


def _preempt_when(use: Use, setting: str) -> Definitions:
    yield _joined(use, "PREEMPT", f"$({setting})", "||")
    yield "MAXJOBRETIREMENTTIME", f"ifthenelse($({setting}),-1,$(MAXJOBRETIREMENTTIME:0))"
    yield _joined(use, "WANT_SUSPEND", f"$({setting}) =!= true", "&&")


def _hold_when(use: Use, setting: str, subcode: str, reason: str) -> Definitions:
    yield from _preempt_when(use, setting)
    yield _joined(use, "WANT_HOLD", f"(JobUniverse != 1 && $({setting}))", "||")
    for name, value in (("WANT_HOLD_SUBCODE", subcode), ("WANT_HOLD_REASON", f'"{reason}"')):
        yield name, f"ifThenElse($({setting}), {value}, $({name}:UNDEFINED))"


def preempt_if(use: Use) -> Definitions:
    if not use.argument(1, ""):
        raise TemplateError("needs the name of a setting that holds the condition")
    yield from _preempt_when(use, use.arguments[0])


def want_hold_if(use: Use) -> Definitions:
    if len(use.arguments) < 3:
        raise TemplateError(
            "needs the name of a setting with the condition, a subcode and a reason"
        )
    yield from _hold_when(use, use.arguments[0], use.arguments[1], use.rest(3))


publish_cpus_usage = fixed(
    CpusUsage=(
        'ifthenelse(TotalLoadAvg > 0.0 && Activity!="Idle",'
        " CondorLoadAvg/TotalLoadAvg*MIN({TotalLoadAvg, $(DETECTED_CORES)}), 0)"
    ),
    STARTD_ATTRS="$(STARTD_ATTRS) CpusUsage",
)


@dataclass(frozen=True, slots=True)
class Overrun:
    """A job that uses more of something than it may, and the two templates that deal with it."""

    name: str
    condition: str
    subcode: int
    reason: str
    groundwork: Template = nothing
    named_by_action: bool = False

    def preempt(self, use: Use) -> Definitions:
        setting = "PREEMPT_" * self.named_by_action + self.name
        yield from self.groundwork(use)
        yield setting, self.condition
        yield from _preempt_when(use, setting)

    def hold(self, use: Use) -> Definitions:
        setting, reason = "HOLD_" * self.named_by_action + self.name, f"HOLD_REASON_{self.name}"
        yield from self.groundwork(use)
        yield setting, self.condition
        yield reason, self.reason
        subcode = f"$(HOLD_SUBCODE_{self.name}:{self.subcode})"
        yield from _hold_when(use, setting, subcode, f"$({reason})")


OVERRUNS = {
    "Cpus_Exceeded": Overrun(
        "CPU_EXCEEDED",
        "(CpusUsage > Cpus + 0.8)",
        101,
        "CPU usage exceeded request_cpus",
        groundwork=publish_cpus_usage,
    ),
    "Memory_Exceeded": Overrun(
        "MEMORY_EXCEEDED",
        "(JobUniverse != 13 && MemoryUsage =!= UNDEFINED && MemoryUsage > Memory)",
        102,
        "memory usage exceeded request_memory",
    ),
    "Runtime_Exceeds": Overrun(
        "RUNTIME_EXCEEDS",
        '(JobState == "Running") && ((time() - JobCurrentStartDate) > $(MAX_JOB_RUNTIME))',
        103,
        "runtime exceeded maximum ($(MAX_JOB_RUNTIME) seconds)",
        groundwork=lambda use: iter([("MAX_JOB_RUNTIME", use.argument(1, "24*3600"))]),
        named_by_action=True,
    ),
    "Disk_Exceeded": Overrun(
        "DISK_EXCEEDED",
        "(JobUniverse != 13 && DiskUsage =!= UNDEFINED && DiskUsage > Disk)",
        104,
        "disk usage exceeded allocated disk",
    ),
}

TEMPLATES: dict[str, dict[str, Template]] = {
    "ROLE": {
        "Personal": fixed(
            CONDOR_HOST="127.0.0.1",
            COLLECTOR_HOST="$(CONDOR_HOST):0",
            DAEMON_LIST="MASTER COLLECTOR NEGOTIATOR STARTD SCHEDD",
            RunBenchmarks="0",
        ),
        "Execute": daemons("STARTD"),
        "Submit": daemons("SCHEDD"),
        "CentralManager": daemons("COLLECTOR NEGOTIATOR"),
        "get_htcondor_execute": daemons("STARTD"),
        "get_htcondor_submit": daemons("SCHEDD"),
        "get_htcondor_central_manager": daemons("COLLECTOR NEGOTIATOR"),
    },
    "FEATURE": {
        "PartitionableSlot": partitionable_slot,
        "StaticSlots": static_slots,
        "GPUs": gpus,
        "Policy_Expr_Fragments": policy_fragments,
        "UWCS_Desktop_Policy_Values": uwcs_values,
        "TestingMode_Policy_Values": testing_values,
    },
    "POLICY": {
        "Always_Run_Jobs": fixed(
            **NEVER_INTERRUPT,
            NEGOTIATOR_CONSIDER_PREEMPTION="False",
            MaxJobRetirementTime="2147483647",
        ),
        "Desktop": desktop,
        "UWCS_Desktop": uwcs_desktop,
        "Limit_Job_Runtimes": limit_job_runtimes,
        "Preempt_If": preempt_if,
        "Want_Hold_If": want_hold_if,
        "Startd_Publish_CpusUsage": publish_cpus_usage,
        **{f"Preempt_If_{name}": overrun.preempt for name, overrun in OVERRUNS.items()},
        **{f"Hold_If_{name}": overrun.hold for name, overrun in OVERRUNS.items()},
    },
    "SECURITY": {},
}
