"""The form for one section of the policy page."""

import hashlib
import json
from dataclasses import dataclass

from django import forms
from django.http import QueryDict

from matchmaking.engine.scopes import Scopes
from matchmaking.formats.old_spellings import modern_name
from poolweb.pages.fields import TextField
from poolweb.pages.policy_sections import Addition, Entry, Kind, Section

# The form's own fields, which a macro of the same name must not take over.
RESERVED = ("comment", "based_on", "new_name", "new_text", "confirmed", "csrfmiddlewaretoken")


@dataclass(frozen=True)
class Setting:
    """One setting, as it stands for the pool or one machine."""

    name: str
    entry: Entry
    own: str  # as typed for this scope, or empty
    inherited: str
    effective: str
    origin: str

    def widget(self) -> forms.Widget:
        box = {"placeholder": self.inherited, "spellcheck": "false", "class": "code"}
        if self.entry.kind is Kind.SWITCH and self.own in ("", "true", "false"):
            inherit = f"Inherit ({self.inherited})" if self.inherited else "Inherit"
            return forms.Select(choices=[("", inherit), ("true", "true"), ("false", "false")])
        if self.entry.kind is Kind.EXPRESSION or "\n" in self.own:
            return forms.Textarea(box | {"rows": 2})
        return forms.TextInput(box)


def groups_in_force(
    section: Section, scopes: Scopes, machine: str | None
) -> dict[str, list[Setting]]:
    in_force, wider = scopes.macros(machine), scopes.replacing(machine, {}).macros(machine)
    pools, own = (
        {modern_name(name).lower(): text for name, text in scopes.own(scope).items()}
        for scope in (None, machine)
    )

    def setting(entry: Entry) -> Setting:
        key = entry.name.lower()
        origin = "the pool" if key in pools else "the default"
        # With no machine at hand, a hardware macro would expand to a stand-in's value.
        raw = (wider.raw(key) or "", in_force.raw(key) or "")
        inherited, effective = (
            text if "DETECTED_" in text or "NUM_CPUS" in text else macros.lookup(key) or ""
            for text, macros in zip(raw, (wider, in_force), strict=True)
        )
        return Setting(
            entry.name.upper() if entry.name in RESERVED else entry.name,
            entry,
            own=own.get(key, ""),
            inherited=inherited,
            effective=effective,
            origin="this machine" if machine and key in own else origin,
        )

    return {title: list(map(setting, entries)) for title, entries in section.fieldsets(in_force)}


class PolicyForm(forms.Form):
    comment = forms.CharField(required=False, help_text="Why, for whoever reads the revisions.")
    based_on = forms.IntegerField(min_value=0, widget=forms.HiddenInput)

    def __init__(
        self,
        data: QueryDict | None,
        groups: dict[str, list[Setting]],
        addition: Addition | None,
        number: int,
    ):
        super().__init__(data, initial={"based_on": number})
        self.groups, self.addition = groups, addition
        self.settings = [setting for group in groups.values() for setting in group]
        for setting in self.settings:
            self.fields[setting.name] = TextField(
                label=setting.name,
                help_text=setting.entry.help,
                initial=setting.own,
                required=False,
                widget=setting.widget(),
            )
        if addition:
            self.fields["new_name"] = forms.CharField(label=addition.name_label, required=False)
            self.fields["new_text"] = forms.CharField(label=addition.text_label, required=False)

    def clean(self) -> None:
        name, text = self.cleaned_data.get("new_name"), self.cleaned_data.get("new_text")
        if bool(name) != bool(text):
            self.add_error("new_text" if name else "new_name", "Fill in both boxes, or neither.")

    def sections(self) -> dict[str, list[tuple[Setting, forms.BoundField]]]:
        groups = self.groups.items()
        return {title: [(each, self[each.name]) for each in group] for title, group in groups}

    def changes(self) -> dict[str, str | None]:
        typed = self.cleaned_data
        changes = {s.name: typed[s.name] or None for s in self.settings if typed[s.name] != s.own}
        if self.addition and typed["new_name"]:
            changes[self.addition.pattern.format(typed["new_name"])] = typed["new_text"]
        return changes

    def fingerprint(self) -> str:
        """A confirmation carries it, and so holds only for the text that was warned about."""
        return hashlib.sha256(json.dumps(self.changes()).encode()).hexdigest()

    def rebase(self, number: int) -> None:
        """Once its author has been shown a newer revision, the same text may be applied."""
        self.data = {**dict(self.data.items()), "based_on": number}
