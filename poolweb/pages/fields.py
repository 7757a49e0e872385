"""Form fields that several pages use."""

from datetime import date, datetime, time
from typing import Any

from django import forms
from django.core.files import File
from django.utils import timezone

from matchmaking.formats.errors import FormatError
from matchmaking.formats.text import decode

CODE = {"class": "code", "spellcheck": "false", "autocapitalize": "none"}
MAX_TEXT_BYTES = 16 * 1024 * 1024


class TextField(forms.CharField):
    """Browsers send a textarea's line ends as CRLF, which breaks a script's first line."""

    def to_python(self, value: object) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class ManyFilesInput(forms.FileInput):
    allow_multiple_selected = True


class ManyFilesField(forms.FileField):
    """Cleans to the files by name."""

    widget = ManyFilesInput

    def clean(self, data: Any, initial: Any = None) -> dict[str, File[bytes]]:
        clean_one = super().clean
        files = {file.name: clean_one(file) for file in data or []}
        if len(files) < len(data or []):
            raise forms.ValidationError("Two of these files have the same name.")
        return files


def start_of(day: date) -> datetime:
    """In the reader's zone."""
    return datetime.combine(day, time.min, timezone.get_current_timezone())


def text_of(file: File[bytes]) -> str:
    if file.size > MAX_TEXT_BYTES:
        raise forms.ValidationError(f"{file.name} is larger than {MAX_TEXT_BYTES // 2**20} MiB.")
    try:
        return decode(file.read(), file.name or "")
    except FormatError as error:
        raise forms.ValidationError(str(error)) from None


class PastedOrUploaded(forms.Form):
    """Has the fields `text` and `file`. Once it is clean, `text` and `name` are the file's."""

    pasted_name: str

    def clean(self) -> None:
        values = self.cleaned_data
        if "text" not in values or "file" not in values:
            return
        if bool(values["text"].strip()) == bool(values["file"]):
            self.add_error("text", "Either paste the file here or choose one below.")
        elif values["file"]:
            values |= {"text": text_of(values["file"]), "name": values["file"].name}
        else:
            values["name"] = self.pasted_name

    def blame(self, error: FormatError) -> None:
        self.add_error("file" if self.cleaned_data["file"] else "text", str(error))
