"""`poolweb negotiate --why`: one job of a cycle that ran on files."""

from dataclasses import asdict

import click

from matchmaking.engine.explain import Explanation, analyse
from matchmaking.engine.negotiation.plan import Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.previews.tenants import label_of
from matchmaking.engine.settings.negotiator import Policy
from poolweb.cli.listings import status_of
from poolweb.cli.why_text import print_explanation


def print_why(
    snapshot: Snapshot, policy: Policy, plan: Plan, job_label: str, now: float, as_json: bool
) -> None:
    explanation = _explanation(snapshot, policy, plan, job_label, now)
    print_explanation(asdict(explanation), as_json=as_json, can_edit=False)


def _explanation(
    snapshot: Snapshot, policy: Policy, plan: Plan, label: str, now: float
) -> Explanation:
    index = next((at for at, job in enumerate(snapshot.jobs) if label_of(job) == label), None)
    if index is None:
        raise click.ClickException(f"There is no job {label[:40]!r} in jobs.ads. A job is 12.3.")
    job = snapshot.jobs[index]
    if match := next((it for it in plan.matches if it.job == index), None):
        how = f", preempting its job by {match.preempts}" if match.preempts else ""
        sentence = f"This cycle gives it {snapshot.slots[match.slot].text('Name')}{how}."
        return Explanation(label, "idle", "matched", sentence)
    if alike := next((it for it in plan.waiting if index in it.jobs), None):
        idle = (snapshot.jobs[at] for each in plan.waiting for at in each.jobs)
        waiting = {it.text("AccountingGroup") or it.text("Owner") or "nobody" for it in idle}
        analysis = analyse(snapshot, policy, job, now, waiting=waiting)
        return Explanation(label, "idle", alike.cause, alike.sentence, analysis)

    status = status_of({"JobStatus": job.evaluate("JobStatus")})
    reason = job.text("HoldReason") if status == "held" else ""
    return Explanation(label, status, "", reason or "Only idle jobs are matched.")
