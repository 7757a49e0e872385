"""What an agent needs to start a job."""

from datetime import datetime

from matchmaking.classad import ClassAd
from matchmaking.engine.job_policy import HoldCode
from matchmaking.engine.late_binding import UnboundError, bind_to_slot
from matchmaking.engine.scopes import Scopes
from matchmaking.formats.protocol import InputFile, Launch, Result
from matchmaking.formats.submit import job_arguments, job_environment
from matchmaking.models import Job, Run
from matchmaking.models.ads import job_ad, slot_ads


class LaunchError(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(message)
        code = HoldCode.FAILED_TO_CREATE_PROCESS
        self.result = Result(kind="failed", message=message[:2000], hold_code=code)


def launch_of(run: Run, scopes: Scopes, now: datetime) -> Launch:
    job, user = run.job, run.job.submission.user
    assert user is not None
    assert run.slot is not None
    ad = job_ad(job)
    slot = next(slot_ads(run.pool, [run.slot], scopes, now))
    try:
        arguments = [bind_to_slot(each, ad, slot) for each in job_arguments(ad)]
        variables = {
            name: bind_to_slot(text, ad, slot) for name, text in job_environment(ad).items()
        }
    except (ValueError, UnboundError) as error:
        raise LaunchError(str(error)) from None
    inputs = inputs_of(job)
    by_role = {each["role"]: each["path"] for each in inputs}
    return Launch(
        job=job.label,
        user_number=user.pk,
        account=user.unix_account or None,
        executable=by_role.get("executable") or _text(ad, "Cmd"),
        arguments=arguments,
        environment=variables,
        stdin=by_role.get("stdin"),
        files=[InputFile.model_validate(each) for each in inputs],
        vacate_signal=_text(ad, "KillSig") or "SIGTERM",
    )


def inputs_of(job: Job) -> list[dict[str, str]]:
    inputs: list[dict[str, str]] = job.submission.inputs if job.inputs is None else job.inputs
    return inputs


def _text(ad: ClassAd, name: str) -> str:
    value = ad.evaluate(name)
    return value if isinstance(value, str) else ""
