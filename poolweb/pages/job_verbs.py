"""What can be done to many jobs at once: each action's words, fields and service."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django import forms

from matchmaking.services.jobs.actions import Outcome, job_hold, job_release, job_remove
from matchmaking.services.jobs.edits import jobs_edit
from matchmaking.services.jobs.memory import MAX_MB, jobs_raise_memory
from poolweb.pages.fields import CODE, TextField

MAX_PRIORITY = 2**31 - 1


class ReasonForm(forms.Form):
    reason = forms.CharField(required=False, help_text="Optional. It goes on the jobs' timelines.")


class PriorityForm(forms.Form):
    priority = forms.IntegerField(
        min_value=-MAX_PRIORITY,
        max_value=MAX_PRIORITY,
        help_text="Higher goes first, among the same owner's jobs. The usual priority is 0.",
    )


class MemoryForm(forms.Form):
    memory_mb = forms.IntegerField(label="Memory in MB", min_value=1, max_value=MAX_MB)


class EditForm(forms.Form):
    constraint = forms.CharField(
        label="Only jobs where",
        required=False,
        help_text="Optional. As in RequestMemory < 2048 && JobStatus == 1.",
        widget=forms.TextInput(CODE),
    )
    assignments = TextField(
        label="Set",
        help_text="One NAME = EXPRESSION on each line. Text needs double quotes.",
        widget=forms.Textarea(CODE | {"rows": 4, "placeholder": "RequestMemory = 4096"}),
    )


def _prioritise(*, priority: int, **target: Any) -> Outcome:
    return Outcome(jobs_edit(assignments=[f"JobPrio={priority}"], **target), 0)


def edit_lines(*, assignments: str, **target: Any) -> Outcome:
    return Outcome(jobs_edit(assignments=filter(str.strip, assignments.split("\n")), **target), 0)


@dataclass(frozen=True)
class Verb:
    label: str  # goes before "3 jobs"
    done: str
    obstacle: str  # why a selected job would be left alone
    form: type[forms.Form]
    service: Callable[..., Outcome]  # takes the form's values too
    note: str = ""
    stops_runs: bool = False


VERBS = {
    "hold": Verb("Hold", "Held", "already held or finished", ReasonForm, job_hold, "", True),
    "release": Verb("Release", "Released", "not held", ReasonForm, job_release),
    "remove": Verb(
        "Remove",
        "Removed",
        "already finished",
        ReasonForm,
        job_remove,
        "A removed job cannot be brought back.",
        stops_runs=True,
    ),
    "prioritise": Verb("Prioritise", "Prioritised", "already finished", PriorityForm, _prioritise),
    "edit": Verb(
        "Edit", "Edited", "already finished", EditForm, edit_lines, "A running job keeps its slot."
    ),
    "raise-memory": Verb(
        "Raise memory and release",
        "Raised memory and released",
        "not held, or already asking for as much",
        MemoryForm,
        jobs_raise_memory,
    ),
}
