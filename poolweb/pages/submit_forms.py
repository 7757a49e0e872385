"""The two ways to describe jobs in the browser. Each yields a submit file and its files."""

import hashlib
import secrets
import shlex
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from django import forms
from django.core.files import File
from django.core.files.base import ContentFile
from django.core.validators import RegexValidator

from matchmaking.classad import ClassAdSyntaxError, parse, unparse
from matchmaking.formats.errors import FormatError
from matchmaking.formats.submit import Entry, literal, quote_arguments
from poolweb.pages.fields import CODE, ManyFilesField, PastedOrUploaded, TextField
from poolweb.pages.pointer import Pointer

SCRIPT_NAME = "script"
PROCESS = "$(Process)"

Files = dict[str, File[bytes]]


class LineField(forms.CharField):
    """A second line would be a further command in the submit file."""

    default_validators = [
        RegexValidator(
            r"[\x01-\x1f\x85\u2028\u2029]", "Use one line of plain text.", inverse_match=True
        )
    ]


class SubmitForm(forms.Form):
    nonce = forms.CharField(max_length=64, widget=forms.HiddenInput, initial=secrets.token_hex)
    pointer: Pointer | None = None
    needs_review = False  # whether its jobs are shown before they can be submitted

    def submit_file(self) -> str:
        raise NotImplementedError

    def uploads(self) -> Files:
        raise NotImplementedError

    def blame(self, error: FormatError) -> None:
        """Show the refusal of the submit file beside the field that caused it."""
        raise NotImplementedError

    def request_id(self, entries: Mapping[str, Entry]) -> str:
        """The same for a double click, but not for a form that was gone back to and changed."""
        parts = (self.cleaned_data["nonce"], self.submit_file(), entries)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


class SubmitFileForm(PastedOrUploaded, SubmitForm):
    pasted_name = "job.sub"
    needs_review = True

    text = TextField(
        label="Submit file",
        required=False,
        strip=False,
        widget=forms.Textarea(
            CODE
            | {"rows": 12, "placeholder": "executable = run.sh\narguments = $(Process)\nqueue 3"}
        ),
    )
    file = forms.FileField(label="Or upload it", required=False)
    inputs = ManyFilesField(
        label="Files that it names",
        required=False,
        allow_empty_file=True,
        help_text="Its program, inputs and lists of items. They are found by name, in any folder.",
    )

    def submit_file(self) -> str:
        return str(self.cleaned_data["text"])

    def uploads(self) -> Files:
        return dict(self.cleaned_data["inputs"])


class SimpleForm(SubmitForm):
    kind = forms.ChoiceField(
        choices={
            "script": "A script, typed here",
            "program": "A program to upload",
            "path": "A program on the machines",
        },
        initial="script",
        widget=forms.RadioSelect,
    )
    script = TextField(
        required=False,
        help_text="It runs in /bin/sh, unless its first line is one like #!/usr/bin/env python3.",
        widget=forms.Textarea(CODE | {"rows": 7, "placeholder": 'echo "Hello from $(hostname)"'}),
    )
    program = forms.FileField(required=False, help_text="It is copied to each job's own folder.")
    path = LineField(
        required=False, widget=forms.TextInput(CODE | {"placeholder": "/usr/bin/python3"})
    )
    arguments = LineField(
        required=False,
        help_text=f"Quote as in a shell. {PROCESS} becomes each job's number, from 0.",
        widget=forms.TextInput(CODE),
    )
    count = forms.IntegerField(label="Number of jobs", min_value=1, initial=1)
    scope = forms.ChoiceField(
        label="Each job takes",
        choices={"": "Cores", "socket": "One whole socket", "machine": "The whole machine"},
        required=False,
    )
    cores = forms.IntegerField(
        min_value=1, max_value=100_000, initial=1, help_text="If it takes cores."
    )
    memory = forms.RegexField(
        r"(?i)\A[0-9]{1,9}(\.[0-9]{1,9})? ?([MGT]B?)?\Z",
        strip=True,
        required=False,
        help_text="A job that passes it is stopped. If empty, the pool's default and no limit.",
        widget=forms.TextInput({"placeholder": "2 GB"}),
        error_messages={"invalid": "Write an amount such as 512 MB or 4 GB."},
    )
    priority = forms.IntegerField(
        min_value=-(2**31), max_value=2**31 - 1, initial=0, help_text="Your highest go first."
    )
    batch_name = LineField(required=False, max_length=200)
    platform = LineField(
        required=False,
        help_text="If empty, a program's own, or the pool's usual one; Preview shows which.",
        widget=forms.TextInput(CODE | {"placeholder": "LINUX X86_64, OSX arm64 13, or any"}),
    )
    requirements = TextField(
        required=False,
        help_text='Optional. What a machine must meet, as in OpSys == "LINUX" && TotalCpus >= 8.',
        widget=forms.Textarea(CODE | {"rows": 1, "data-editor": "job"}),
    )
    hold = forms.BooleanField(label="Hold the jobs until I release them", required=False)

    def clean_arguments(self) -> list[str]:
        try:
            return shlex.split(self.cleaned_data["arguments"])
        except ValueError:
            raise forms.ValidationError("A quote is not closed, or a backslash ends it.") from None

    def clean_platform(self) -> str:
        text = self.cleaned_data["platform"]
        return unparse(text) if text else ""

    def clean_requirements(self) -> str:
        text = self.cleaned_data["requirements"]
        try:
            return unparse(parse(text, old_syntax=True), old_syntax=True) if text else ""
        except ClassAdSyntaxError as error:
            self.pointer = Pointer.at("requirements", text, error.offset)
            raise forms.ValidationError(error.message) from None

    def clean(self) -> None:
        kind = self.cleaned_data.get("kind")
        if kind is None or kind in self.errors:
            return
        if not self.cleaned_data[kind]:
            self.add_error(kind, f"Give the {kind} to run.")
        elif kind == "path" and not PurePosixPath(self.cleaned_data[kind]).is_absolute():
            self.add_error(kind, "Give the whole path, starting with /.")

    def submit_file(self) -> str:
        return "".join(f"{line}\n" for _, line in self._lines())

    def uploads(self) -> Files:
        values = self.cleaned_data
        if values["kind"] == "script":
            first_line = "" if values["script"].startswith("#!") else "#!/bin/sh\n"
            return {SCRIPT_NAME: ContentFile(f"{first_line}{values['script']}\n".encode())}
        return {values["program"].name: values["program"]} if values["kind"] == "program" else {}

    def blame(self, error: FormatError) -> None:
        fields = {number: field for number, (field, _) in enumerate(self._lines(), 1)}
        self.add_error(fields.get(error.place.line), error.message)

    def _lines(self) -> Iterator[tuple[str, str]]:
        """Each line of the submit file, after the field that it comes from."""
        values = self.cleaned_data
        kind = values["kind"]
        if kind == "path":
            yield kind, f"executable = {literal(values['path'])}"
            yield kind, "transfer_executable = false"
        else:
            yield kind, f"executable = {literal(next(iter(self.uploads())))}"
        if values["arguments"]:
            quoted = quote_arguments(values["arguments"]).replace(literal(PROCESS), PROCESS)
            yield "arguments", f"arguments = {quoted}"
        for field, command in (
            ("scope", "request_scope") if values["scope"] else ("cores", "request_cpus"),
            ("memory", "request_memory"),
            ("priority", "priority"),
            ("batch_name", "batch_name"),
            ("platform", "+JobPlatform"),
            ("requirements", "requirements"),
            ("hold", "hold"),
        ):
            if values[field]:
                yield field, f"{command} = {literal(str(values[field]))}"
        yield "count", f"queue {values['count']}"
