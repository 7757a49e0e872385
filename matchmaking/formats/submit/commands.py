"""Every submit command that we know: its attribute, its type, and whether it takes effect here."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

from matchmaking.classad.ad import Stored
from matchmaking.formats.submit.setting import Setting


@dataclass(frozen=True, slots=True)
class Command:
    """With `read`, the value goes straight into `attribute`. Without, a rule reads it."""

    attribute: str = ""
    read: Callable[[Setting], Stored] | None = None
    also: tuple[str, ...] = ()
    # Whether the attribute's name is a further spelling of the command.
    by_attribute: bool = True


COMMANDS = {
    "executable": Command("Cmd"),
    "transfer_executable": Command("TransferExecutable"),
    "initialdir": Command("Iwd", also=("initial_dir", "job_iwd")),
    "input": Command("In", also=("stdin",), by_attribute=False),
    "transfer_input": Command("TransferIn"),
    "transfer_input_files": Command(
        "TransferInput", also=("transferinputfiles",), by_attribute=False
    ),
    "preserve_relative_paths": Command("PreserveRelativePaths"),
    "output": Command("Out", Setting.string, ("stdout",), by_attribute=False),
    "error": Command("Err", Setting.string, ("stderr",), by_attribute=False),
    "arguments": Command("Arguments", also=("args",)),
    "environment": Command("Environment", also=("env",)),
    "getenv": Command(also=("get_env",)),
    "universe": Command("JobUniverse"),
    "requirements": Command("Requirements"),
    "rank": Command("Rank", Setting.expression, ("preferences",)),
    "request_cpus": Command("RequestCpus"),
    "request_memory": Command("RequestMemory"),
    "request_scope": Command(),
    "request_disk": Command("RequestDisk"),
    "request_gpus": Command("RequestGPUs"),
    "require_gpus": Command("RequireGPUs"),
    "gpus_minimum_capability": Command("GPUsMinCapability"),
    "gpus_maximum_capability": Command("GPUsMaxCapability"),
    "gpus_minimum_memory": Command("GPUsMinMemory"),
    "gpus_minimum_runtime": Command("GPUsMinRuntime"),
    "priority": Command("JobPrio", Setting.integer, ("prio",)),
    "hold": Command("JobStatus", by_attribute=False),
    "batch_name": Command("JobBatchName", Setting.unquoted),
    "description": Command("JobDescription", Setting.string),
    "accounting_group": Command("AcctGroup", by_attribute=False),
    "accounting_group_user": Command("AcctGroupUser", by_attribute=False),
    "nice_user": Command("NiceUser"),
    "concurrency_limits": Command("ConcurrencyLimits"),
    "concurrency_limits_expr": Command("ConcurrencyLimits", by_attribute=False),
    "kill_sig": Command("KillSig", Setting.signal),
    "max_job_retirement_time": Command("MaxJobRetirementTime", Setting.expression),
    "job_max_vacate_time": Command("JobMaxVacateTime", Setting.expression),
    "periodic_hold": Command("PeriodicHold", Setting.expression),
    "periodic_hold_reason": Command("PeriodicHoldReason", Setting.expression),
    "periodic_hold_subcode": Command("PeriodicHoldSubCode", Setting.expression),
    "periodic_release": Command("PeriodicRelease", Setting.expression),
    "periodic_remove": Command("PeriodicRemove", Setting.expression),
    "on_exit_hold": Command("OnExitHold", Setting.expression),
    "on_exit_hold_reason": Command("OnExitHoldReason", Setting.expression),
    "on_exit_hold_subcode": Command("OnExitHoldSubCode", Setting.expression),
    "on_exit_remove": Command("OnExitRemove"),
    "max_retries": Command("JobMaxRetries"),
    "retry_until": Command(),
    "success_exit_code": Command("JobSuccessExitCode"),
    "should_transfer_files": Command("ShouldTransferFiles"),
    "when_to_transfer_output": Command("WhenToTransferOutput", Setting.transfer_time),
    "transfer_output_files": Command(
        "TransferOutput", Setting.file_list, ("transferoutputfiles",), by_attribute=False
    ),
    "transfer_output_remaps": Command("TransferOutputRemaps", Setting.unquoted),
    "output_destination": Command("OutputDestination", Setting.string),
    "log": Command("UserLog"),
    "stream_output": Command("StreamOut", Setting.boolean),
    "stream_error": Command("StreamErr", Setting.boolean),
    "stream_input": Command("StreamIn", Setting.boolean),
    "notification": Command("JobNotification", Setting.notification),
    "notify_user": Command("NotifyUser", Setting.string),
    "remove_kill_sig": Command("RemoveKillSig", Setting.signal),
    "hold_kill_sig": Command("HoldKillSig", Setting.signal),
    "kill_sig_timeout": Command("KillSigTimeout", Setting.integer),
    "periodic_vacate": Command("PeriodicVacate", Setting.expression),
    "allowed_job_duration": Command("AllowedJobDuration", Setting.expression),
    "allowed_execute_duration": Command("AllowedExecuteDuration", Setting.expression),
    "job_lease_duration": Command("JobLeaseDuration", Setting.expression),
    "leave_in_queue": Command("LeaveJobInQueue", Setting.expression),
    "checkpoint_exit_code": Command("SuccessCheckpointExitCode", Setting.integer),
    "max_idle": Command("JobMaterializeMaxIdle", Setting.integer, ("materialize_max_idle",)),
    "max_materialize": Command("JobMaterializeLimit", Setting.integer),
    "image_size": Command("ImageSize", Setting.kibibytes),
    "machine_count": Command("MaxHosts", Setting.integer, ("node_count",), by_attribute=False),
    "docker_image": Command("DockerImage", Setting.unquoted),
    "container_image": Command("ContainerImage", Setting.unquoted),
    "grid_resource": Command("GridResource", Setting.string),
    "deferral_time": Command("DeferralTime", Setting.expression),
}

# Why a command has no effect here. Each use gives a warning; take a name out when it works.
_NO_EFFECT = {
    "outputs go to the server; use transfer_output_remaps": "output_destination output_directory",
    "your storage quota is the only limit": "max_transfer_output_mb",
    "standard output and error always come back": "transfer_output transfer_error",
    "the log has HTCondor's plain form only": """
        log_xml ulog_execute_attrs job_ad_information_attrs submit_event_notes dagman_log""",
    "follow a job on its page, or with `poolweb tail`": "stream_output stream_error",
    "input is sent before the job starts": "stream_input",
    "mail goes only to the address on your account page": "notify_user",
    "one message stands for the whole batch": "email_attributes",
    "a job is always stopped with kill_sig": """
        remove_kill_sig hold_kill_sig kill_sig_timeout want_graceful_removal""",
    "use periodic_hold or periodic_remove": "allowed_job_duration allowed_execute_duration",
    "the pool sets the lease": "job_lease_duration",
    "finished jobs stay in the history": "leave_in_queue",
    "checkpoints are not kept": """
        checkpoint_exit_code transfer_checkpoint_files checkpoint_destination
        erase_output_and_error_on_restart""",
    "all jobs enter the queue at once": "max_idle max_materialize",
    "use request_memory": "image_size",
    "each job runs on one machine": "machine_count",
    "containers are not supported": """
        docker_network_type docker_pull_policy docker_override_entrypoint container_target_dir
        container_service_names transfer_container mount_under_scratch""",
    "jobs get no credentials": """
        x509userproxy use_x509userproxy use_oauth_services use_scitokens scitokens_file
        delegate_job_gsi_credentials_lifetime send_credential""",
    "the machine's owner decides how jobs are run": """
        run_as_owner load_profile coresize stack_size encrypt_execute_directory""",
    "files always travel over the pool's own connection": """
        copy_to_spool encrypt_input_files encrypt_output_files dont_encrypt_input_files
        dont_encrypt_output_files max_transfer_input_mb transfer_plugins public_input_files
        skip_filechecks want_io_proxy remote_initialdir""",
    "no claim is reused": "keep_claim_idle next_job_start_delay",
    "a job's runs are on its page": """
        job_machine_attrs job_machine_attrs_history_length match_list_length""",
    "requests do not grow on a retry": "retry_request_memory retry_request_disk",
    "jobs are not deferred": "deferral_window deferral_prep_time cron_window cron_prep_time",
    "only the vanilla universe runs": """
        jar_files java_vm_args vm_type vm_memory vm_disk batch_queue batch_project batch_runtime
        batch_extra_submit_args""",
    "ask for a driver with gpus_minimum_runtime": "cuda_version",
}
NO_EFFECT = {name: why for why, names in _NO_EFFECT.items() for name in names.split()}

# Values that ask for what happens anyway, and so need no warning.
AS_IT_IS = {
    "stream_output": "false",
    "stream_error": "false",
    "stream_input": "false",
    "transfer_output": "true",
    "transfer_error": "true",
    "machine_count": "1",
}

# Why a job with this command is refused: to run it without would do something else.
_CANNOT_RUN = {
    "containers are not supported": "docker_image container_image",
    "jobs are not passed to other systems": "grid_resource",
    "a job cannot wait for a start time": """
        deferral_time cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week""",
    "a job cannot be skipped": "noop_job skip_if_dataflow",
}
CANNOT_RUN = {name: why for why, names in _CANNOT_RUN.items() for name in names.split()}

# The commands that these tables say something about, whether or not a rule reads them too.
PLAIN = {*NO_EFFECT, *CANNOT_RUN, *(name for name, command in COMMANDS.items() if command.read)}


def _spellings(name: str) -> tuple[str, ...]:
    command = COMMANDS.get(name, Command())
    attribute = (command.attribute.lower(),) if command.attribute and command.by_attribute else ()
    return tuple(dict.fromkeys((name, *command.also, *attribute)))


# In lower case; the first that is set counts.
SPELLINGS = {name: _spellings(name) for name in (*COMMANDS, *NO_EFFECT, *CANNOT_RUN)}
COMMAND_NAMES = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings}


def likely_command(name: str, cutoff: float = 0.7) -> str | None:
    """The command that `name` may be a misspelling of."""
    matches = get_close_matches(name.lower()[:60], COMMAND_NAMES, n=1, cutoff=cutoff)
    return COMMAND_NAMES[matches[0]] if matches else None
