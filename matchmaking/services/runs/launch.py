"""What an agent needs to start a job."""

import json
import math
import posixpath
from collections.abc import Sequence
from datetime import datetime

from pydantic import ValidationError

from matchmaking.classad import ClassAd, as_number, evaluate, is_true
from matchmaking.engine.jobs.admission import MAY_RUN_IN_PLACE
from matchmaking.engine.jobs.late_binding import UnboundError, bind_to_slot
from matchmaking.engine.machines.gpus import suitable_gpus
from matchmaking.engine.machines.topology import pinned_to
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.hold_codes import HoldCode
from matchmaking.formats.protocol import (
    MAX_MESSAGE_LENGTH,
    InPlace,
    InputFile,
    Launch,
    OutputRule,
    Result,
)
from matchmaking.formats.submit import job_arguments, job_environment
from matchmaking.formats.submit.inputs import NO_FILE
from matchmaking.formats.text import storable
from matchmaking.models import Run, User
from matchmaking.models.ads import job_ad, slot_ads

# Libraries that would otherwise start a thread for every core of the machine.
THREAD_COUNTS = (
    *("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "JULIA_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT"),
    *("TF_NUM_THREADS", "TF_LOOP_PARALLEL_ITERATIONS", "ROOT_MAX_THREADS", "CUBACORES"),
)


class LaunchError(Exception):
    """The job is held, unless another machine or moment may suit it."""

    def __init__(self, message: str, *, hold: bool = True) -> None:
        super().__init__(message)
        text = storable(message[:MAX_MESSAGE_LENGTH])
        code = HoldCode.FAILED_TO_CREATE_PROCESS
        failed = Result(kind="failed", message=text, hold_code=code)
        self.result = failed if hold else Result(kind="stopped", message=text)


def launch_of(run: Run, free_gpus: Sequence[ClassAd], scopes: Scopes, now: datetime) -> Launch:
    """Also notes in `run` its GPUs, and whether it runs in place."""
    assert run.slot is not None
    job, slot = job_ad(run.job), next(slot_ads(run.pool, [run.slot], scopes, now))
    run.gpu_ids = run.gpu_ids or _gpus_for(job, free_gpus, run.slot.resources.get("GPUs", 0))
    try:
        launch = _launch(run, job, slot)
    except ValidationError as error:
        first = error.errors()[0]
        raise LaunchError(f"The job's {first['loc'][0]} is not valid: {first['msg']}.") from None
    except (ValueError, UnboundError) as error:
        raise LaunchError(str(error)) from None
    # An agent would refuse its whole orders for one such string.
    if (text := json.dumps(launch.model_dump(), ensure_ascii=False)) != storable(text):
        raise LaunchError("Its command, environment or file names hold bytes that are not text.")
    run.ran_in_place = launch.in_place is not None
    return launch


def files_of(run: Run) -> list[InputFile]:
    """The job's inputs, and what it saved when it was last evicted."""
    files = {each["path"]: InputFile.model_validate(each) for each in run.job.input_files}
    evicted = None
    if run.job.starts:
        evicted = run.job.runs.filter(outcome="stopped").exclude(outputs=None).last()
    for saved in evicted.outputs.select_related("upload") if evicted else ():
        files[saved.path] = InputFile(
            path=saved.path,
            sha256=saved.upload.sha256,
            size=saved.upload.size,
            executable=saved.executable,
            restored=True,
        )
    return list(files.values())


def _launch(run: Run, job: ClassAd, slot: ClassAd) -> Launch:
    user = run.job.submission.user
    assert user is not None
    assert run.slot is not None
    in_place = _in_place(job, slot, user)
    by_role = {} if in_place else {each["role"]: each["path"] for each in run.job.input_files}
    program = by_role.get("executable") or bind_to_slot(job.text("Cmd"), job, slot)
    return Launch(
        job=run.job.label,
        user_number=user.pk,
        account=user.unix_account or None,
        executable=posixpath.join(in_place.folder, program) if in_place else program,
        arguments=[bind_to_slot(each, job, slot) for each in job_arguments(job)],
        environment=_environment(job, slot, run.gpu_ids),
        stdin=by_role.get("stdin"),
        files=[] if in_place else files_of(run),
        vacate_signal=job.text("KillSig") or "SIGTERM",
        outputs=_output_rule(job),
        in_place=in_place,
        cores=pinned_to(run.slot.cores, run.machine.reported_hardware, run.machine.ad["TotalCpus"]),
        memory_limit_mb=_memory_limit(job, slot),
    )


def _in_place(job: ClassAd, slot: ClassAd, user: User) -> InPlace | None:
    if not (
        user.unix_account
        and is_true(job.evaluate("MayRunInPlace"))
        and is_true(evaluate(MAY_RUN_IN_PLACE, job, slot))
    ):
        if job.text("ShouldTransferFiles") != "NO":
            return None
        raise LaunchError(
            f"The job must run in its own folder, which {slot.evaluate('Machine')} cannot reach as "
            f"{user}. Ask an admin about FILESYSTEM_DOMAIN and your Unix account."
        )
    folder = job.text("Iwd")
    names = (job.text(attribute) for attribute in ("In", "Out", "Err"))
    stdin, stdout, stderr = (
        None if n in ("", NO_FILE) else posixpath.join(folder, n) for n in names
    )
    return InPlace(folder=folder, stdin=stdin, stdout=stdout, stderr=stderr)


def _gpus_for(job: ClassAd, free: Sequence[ClassAd], count: int) -> list[str]:
    """A static slot may have more GPUs than the job asks for; it gets those that suit it."""
    suitable = suitable_gpus(job, free)[:count]
    if len(suitable) < min(count, as_number(job.evaluate("RequestGPUs")) or 0):
        raise LaunchError("Another job took the GPUs that suit it.", hold=False)
    return suitable


def _environment(job: ClassAd, slot: ClassAd, gpu_ids: Sequence[str]) -> dict[str, str]:
    """A job may choose its thread counts, but not its GPUs."""
    variables = dict.fromkeys(THREAD_COUNTS, str(slot.evaluate("Cpus")))
    # Everyone reads a hold's reason, so it quotes nothing of the environment.
    try:
        variables |= {k: bind_to_slot(text, job, slot) for k, text in job_environment(job).items()}
    except ValueError:
        raise LaunchError("Its environment is not a list of NAME=value.") from None
    except UnboundError:
        slot_name = slot.evaluate("Name")
        raise LaunchError(f"A $$() in its environment has no value on {slot_name}.") from None
    devices = ",".join(each.removeprefix("CUDA") for each in gpu_ids)
    return variables | {"CUDA_VISIBLE_DEVICES": devices}


def _output_rule(job: ClassAd) -> OutputRule:
    listed = job.evaluate("TransferOutput")
    names = [name.strip() for name in listed.split(",")] if isinstance(listed, str) else None
    success = job.evaluate("JobSuccessExitCode")
    return OutputRule.model_validate(
        {
            "names": names and [name for name in names if name],
            "when": job.text("WhenToTransferOutput").upper() or "ON_EXIT",
            "success_exit_code": success if isinstance(success, int) else 0,
            "keeps_folders": is_true(job.evaluate("PreserveRelativePaths")),
        }
    )


def _memory_limit(job: ClassAd, slot: ClassAd) -> int | None:
    request = as_number(job.evaluate("RequestMemory", slot))
    if is_true(job.evaluate("MemoryRequestIsDefault")) or not request or not 0 < request < 2**31:
        return None
    return math.ceil(request)
