"""The simple form and the submit file, kept in step. The file is what is submitted.

Each request carries `shown`: what the fields said when the two last agreed. A field that differs
from it was edited in the form, and a line that differs from it was edited in the file.
"""

import json
import secrets
import shlex
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, cast

from django import forms
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.validators import RegexValidator

from matchmaking.classad import ClassAdSyntaxError, parse, unparse
from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import MAX_FILE_BYTES
from matchmaking.formats.submit.simple import (
    FIELDS,
    MEMORY,
    PROCESS,
    SCRIPT_NAME,
    STARTER,
    Reading,
    as_shown,
    read_simple,
    write_simple,
)
from poolweb.pages.fields import CODE, ManyFilesField, TextField, text_of
from poolweb.pages.pointer import Pointer

FILE_NAME = "job.sub"
PROGRAM_FIELDS = ("kind", "path", "program_name", "program")

Files = dict[str, File[bytes]]


class LineField(forms.CharField):
    """A second line would be a further command in the submit file."""

    default_validators = [
        RegexValidator(
            r"[\x01-\x1f\x85\u2028\u2029]", "Use one line of plain text.", inverse_match=True
        )
    ]


def _kept_by_script() -> forms.TextInput:
    """Unlike a hidden input, it is left alone when an answer is morphed into the page."""
    return forms.TextInput({"hidden": True})


def controls_of(values: Mapping[str, str]) -> dict[str, str]:
    """The program is one value to the file, and three controls on the page."""
    controls = dict(values)
    if executable := controls.pop("executable", ""):
        kind, _, name = executable.partition(":")
        controls["kind"] = kind
        if kind != "script":
            controls["path" if kind == "path" else "program_name"] = name
    return controls


class SubmitForm(forms.Form):
    nonce = forms.CharField(max_length=64, widget=forms.HiddenInput, initial=secrets.token_hex)
    shown = forms.CharField(required=False, widget=_kept_by_script())
    edited_last = forms.CharField(required=False, widget=_kept_by_script())

    kind = forms.ChoiceField(
        choices={
            "script": "A script, typed here",
            "program": "A program to upload",
            "path": "A program on the machines",
        },
        required=False,
        widget=forms.RadioSelect,
    )
    script = TextField(
        required=False,
        help_text="It runs in /bin/sh, unless its first line is one like #!/usr/bin/env python3.",
        widget=forms.Textarea(CODE | {"rows": 6, "placeholder": 'echo "Hello from $(hostname)"'}),
    )
    program = forms.FileField(required=False, help_text="It is copied to each job's own folder.")
    program_name = LineField(required=False, widget=_kept_by_script())
    path = LineField(
        required=False, widget=forms.TextInput(CODE | {"placeholder": "/usr/bin/python3"})
    )
    arguments = LineField(
        required=False,
        help_text=f"Quote as in a shell. {PROCESS} becomes each job's number, from 0.",
        widget=forms.TextInput(CODE),
    )
    count = forms.IntegerField(label="Number of jobs", min_value=1, max_value=10**9, required=False)
    scope = forms.ChoiceField(
        label="Each job takes",
        choices={"": "Cores", "socket": "One whole socket", "machine": "The whole machine"},
        required=False,
    )
    cores = forms.IntegerField(min_value=1, max_value=100_000, required=False)
    memory = forms.RegexField(
        MEMORY,
        strip=True,
        required=False,
        help_text="Once set, also a limit.",
        widget=forms.TextInput({"placeholder": "Such as 2 GB"}),
        error_messages={"invalid": "Write an amount such as 512 MB or 4 GB."},
    )
    priority = forms.IntegerField(
        min_value=-(2**31), max_value=2**31 - 1, required=False, help_text="Your highest go first."
    )
    batch_name = LineField(required=False, max_length=200)
    platform = LineField(
        required=False,
        help_text="If empty, a program's own, or the pool's usual one; the review shows which.",
        widget=forms.TextInput(CODE | {"placeholder": "LINUX X86_64, OSX arm64 13, or any"}),
    )
    requirements = TextField(
        required=False,
        help_text='Optional. What a machine must meet, as in OpSys == "LINUX" && TotalCpus >= 8.',
        widget=forms.Textarea(CODE | {"rows": 1, "data-editor": "job"}),
    )
    notification = forms.ChoiceField(
        label="Mail me",
        choices={
            "": "Never",
            "complete": "When the batch ends",
            "error": "If jobs fail or are held",
            "always": "When it ends or is held",
        },
        required=False,
    )
    hold = forms.BooleanField(label="Hold the jobs until I release them", required=False)

    text = TextField(
        label="Submit file",
        required=False,
        strip=False,
        max_length=MAX_FILE_BYTES,
        widget=forms.Textarea(CODE | {"rows": 12}),
    )
    file = forms.FileField(label="Or upload it", required=False)
    inputs = ManyFilesField(
        label="Files that it names",
        required=False,
        allow_empty_file=True,
        help_text="Its program, inputs and lists of items. They are found by name, in any folder.",
    )
    copy_inputs = forms.BooleanField(required=False)
    save_as = forms.CharField(label="Template name", required=False)
    replace = forms.BooleanField(label="Replace mine of that name", required=False)

    pointer: Pointer | None = None
    submit_file: str  # with the form's edits
    reading: Reading  # of that
    outdated: dict[str, str]  # the values that the page has yet to show

    @classmethod
    def showing(cls, text: str = STARTER, **initial: object) -> "SubmitForm":
        reading = read_simple(text)
        fields = controls_of(reading.values) | {"shown": json.dumps(reading.values), "text": text}
        form = cls(initial=fields | initial)
        form.submit_file, form.reading = text, reading
        return form

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # A browser would cut a longer paste short without a word.
        for name in ("text", "batch_name"):
            del self.fields[name].widget.attrs["maxlength"]

    @property
    def locked_controls(self) -> list[str]:
        locked = self.reading.locked
        return [*locked.keys() - {"executable"}, *PROGRAM_FIELDS * ("executable" in locked)]

    def offer_no_sockets(self) -> None:
        menu = cast("forms.Select", self.fields["scope"].widget)
        menu.choices = [choice for choice in menu.choices if choice[0] != "socket"]

    def clean_shown(self) -> dict[str, str]:
        try:
            shown = json.loads(self.cleaned_data["shown"])
        except (ValueError, RecursionError):
            shown = None
        return shown if isinstance(shown, dict) else read_simple(STARTER).values

    def clean_arguments(self) -> str:
        try:
            shlex.split(self.cleaned_data["arguments"])
        except ValueError:
            raise forms.ValidationError("A quote is not closed, or a backslash ends it.") from None
        return str(self.cleaned_data["arguments"])

    def clean_requirements(self) -> str:
        text = self.cleaned_data["requirements"]
        try:
            return unparse(parse(text, old_syntax=True), old_syntax=True) if text else ""
        except ClassAdSyntaxError as error:
            self.pointer = Pointer.at("requirements", text, error.offset)
            raise forms.ValidationError(error.message) from None

    def clean_file(self) -> str | None:
        file = self.cleaned_data["file"]
        return text_of(file) if file else None

    def clean(self) -> None:
        uploaded, typed = self.cleaned_data.get("file"), self.data.get("text", STARTER)
        text = typed.replace("\r\n", "\n") if uploaded is None else uploaded
        shown = self.cleaned_data.get("shown", {})
        in_file = read_simple(text).values
        file_wins = uploaded is not None or self.data.get("edited_last") == "text"
        on_page, changes, pending = {}, {}, set()
        for name in FIELDS.keys() & in_file.keys() & shown.keys():
            as_typed = self._as_typed(name)
            if as_typed in (None, shown[name]):
                on_page[name] = shown[name]
            elif uploaded is not None or (file_wins and in_file[name] != shown[name]):
                continue
            elif (value := self._checked(name)) is None:
                pending.add(name)
            else:
                on_page[name] = as_shown(name, value)
                if on_page[name] != shown[name]:
                    changes[name] = value
        # What the file says is judged by its reader, not by the fields that show it.
        for name in FIELDS.keys() - pending:
            for control in ("kind", "path", "program_name") if name == "executable" else (name,):
                self.errors.pop(control, None)
        if "requirements" not in pending:
            self.pointer = None
        self.submit_file = write_simple(text, changes)
        self.reading = read_simple(self.submit_file)
        values = self.reading.values.items()
        self.outdated = {n: v for n, v in values if n not in pending and on_page.get(n) != v}

    def _as_typed(self, name: str) -> str | None:
        """None if the page did not send it."""
        if name == "hold":
            return "true" if "hold" in self.data else "" if "shown" in self.data else None
        if name != "executable":
            return self.data.get(name)
        if (kind := self.data.get("kind")) == "program":
            chosen, named = self.files.get("program"), self.data.get("program_name", "").strip()
            return f"program:{named or getattr(chosen, 'name', '')}"
        return kind and f"{kind}:{self.data.get('path', '').strip() * (kind == 'path')}"

    def _checked(self, name: str) -> str | None:
        """None if it has an error."""
        if name == "executable":
            return self._executable()
        if name in self.errors:
            return None
        value = self.cleaned_data[name]
        return "true" * value if name == "hold" else "" if value is None else str(value)

    def _executable(self) -> str | None:
        typed = self._as_typed("executable") or ""
        kind, _, name = typed.partition(":")
        if self.errors.keys() & {"kind", "path" if kind == "path" else "program_name"}:
            return None
        if kind != "script" and not name:
            self.add_error(kind, f"Give the {kind} to run.")
        elif kind == "path" and not PurePosixPath(name).is_absolute():
            self.add_error(kind, "Give the whole path, starting with /.")
        else:
            return typed
        return None

    @property
    def typed_script(self) -> str:
        """Nothing, unless the file names it."""
        is_named = self.reading.values.get("executable", "script:") == "script:"
        return str(self.cleaned_data["script"]) if is_named else ""

    def uploads(self) -> Files:
        files: Files = dict(self.cleaned_data["inputs"])
        if program := self.cleaned_data["program"]:
            files[program.name] = program
        if script := self.typed_script:
            first_line = "" if script.startswith("#!") else "#!/bin/sh\n"
            files[SCRIPT_NAME] = ContentFile(f"{first_line}{script}\n".encode())
        return files

    def blame(self, error: FormatError) -> None:
        """Shows the refusal of the submit file where its user is working."""
        is_ours = error.place.file == FILE_NAME
        field = self.reading.field_of_line.get(error.place.line) if is_ours else None
        if field == "executable":
            field = self.reading.values[field].partition(":")[0]
        if field == "script" and not self.typed_script:
            self.add_error(field, "Give the script to run.")
        elif field and self._as_typed("executable") and self.data.get("edited_last") != "text":
            self.add_error(field, error.message)
        else:
            self.add_error("text", str(error))
