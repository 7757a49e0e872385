"""The form that starts a simulation."""

import json
import re
from datetime import datetime

from django import forms
from django.http import QueryDict
from django.utils import timezone

from matchmaking.engine.simulation import workload
from matchmaking.models import Simulation
from matchmaking.services.errors import InvalidError
from matchmaking.services.policy.edits import Changes
from poolweb.pages.fields import CODE, TextField, start_of

MOST_CHARACTERS = 1_000_000
_LINE = re.compile(r"unset\s+(?P<unset>[\w.]+)\s*|(?P<name>[\w.]+)\s*=(?![=?!])(?P<text>.*)")


class SimulationForm(forms.Form):
    settings = TextField(
        label="Proposed settings",
        max_length=MOST_CHARACTERS,
        help_text="One NAME = text to a line, or unset NAME. An indented line continues the last.",
        widget=forms.Textarea(CODE | {"rows": 4, "placeholder": "RANK = TARGET.JobPrio > 0"}),
    )
    day = forms.DateField(
        label="Past day",
        required=False,
        help_text="Leave it empty to replay the present queue.",
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )
    hours = forms.IntegerField(
        min_value=1, max_value=workload.MOST_HOURS, initial=workload.DEFAULT_HOURS
    )
    default_minutes = forms.IntegerField(
        label="Default run time",
        min_value=1,
        max_value=workload.MOST_DEFAULT_MINUTES,
        initial=workload.DEFAULT_MINUTES,
        help_text="In minutes, for a job of which nothing is known.",
    )
    machine = forms.CharField(label="Only machine", required=False, max_length=200)
    group = forms.CharField(label="Only group", required=False, max_length=200)
    slot = forms.IntegerField(label="Only slot", required=False)

    @classmethod
    def from_review(cls, posted: QueryDict) -> "SimulationForm":
        """The review of an edit sends its `changes` as JSON, and its scope."""
        try:
            changes = json.loads(posted["changes"] or "")  # type: ignore[arg-type]
        except (ValueError, RecursionError):
            changes = None
        if not isinstance(changes, dict) or not all(
            isinstance(text, str | None) for text in changes.values()
        ):
            raise InvalidError("The changes must be a JSON object of names and texts.")
        usual = {"hours": workload.DEFAULT_HOURS, "default_minutes": workload.DEFAULT_MINUTES}
        return cls({**usual, **posted.dict(), "settings": as_text(changes)})

    @classmethod
    def like(cls, record: Simulation) -> "SimulationForm":
        same = ("hours", "default_minutes", "machine", "group", "slot")
        initial = {name: getattr(record, name) for name in same}
        day = record.since and timezone.localdate(record.since)
        return cls(initial=initial | {"settings": as_text(record.changes), "day": day})

    def clean_settings(self) -> Changes:
        changes: dict[str, str | None] = {}
        name = ""
        for number, line in enumerate(self.cleaned_data["settings"].split("\n"), 1):
            if line[:1].isspace() and changes.get(name) is not None:
                changes[name] = f"{changes[name]}\n{line.removeprefix('  ')}"
            elif found := _LINE.fullmatch(line):
                name = found["unset"] or found["name"]
                if name.lower() in map(str.lower, changes):
                    raise forms.ValidationError(f"Line {number} sets {name} a second time.")
                changes[name] = found["text"] and found["text"].strip()
            elif line.strip():
                raise forms.ValidationError(f"Line {number} is not NAME = text, nor unset NAME.")
        return changes

    @property
    def since(self) -> datetime | None:
        day = self.cleaned_data["day"]
        return start_of(day) if day else None


def as_text(changes: Changes) -> str:
    return "\n".join(
        f"unset {name}" if text is None else f"{name} = {text}".replace("\n", "\n  ")
        for name, text in changes.items()
    )
