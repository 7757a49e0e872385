"""The settings that the policy page edits, and its form."""

import hashlib
import json
from dataclasses import dataclass

from django import forms
from django.http import QueryDict

from matchmaking.engine.scopes import Scopes


@dataclass(frozen=True)
class Group:
    title: str
    settings: dict[str, str]  # each with its help
    pool_only: bool = False


GROUPS = (
    Group(
        "Which jobs a slot takes",
        {
            "START": "A slot starts a job only if this is true. TARGET is the job, MY the slot.",
            "RANK": "A slot prefers the job for which this is highest, and may evict a lower one.",
        },
    ),
)


@dataclass(frozen=True)
class Setting:
    """One setting, as it stands for the pool or one machine."""

    name: str
    help: str
    own: str  # as typed for this scope, or empty
    inherited: str
    effective: str
    origin: str


def groups_in_force(scopes: Scopes, machine: str | None) -> dict[str, list[Setting]]:
    return {
        group.title: [_setting(scopes, machine, *each) for each in group.settings.items()]
        for group in GROUPS
        if machine is None or not group.pool_only
    }


def _setting(scopes: Scopes, machine: str | None, name: str, help_text: str) -> Setting:
    def typed(scope: str | None) -> str:
        return {key.lower(): text for key, text in scopes.own(scope).items()}.get(name.lower(), "")

    origin = "the pool" if typed(None) else "the default"
    return Setting(
        name,
        help_text,
        own=typed(machine),
        inherited=scopes.replacing(machine, {}).macros(machine).lookup(name) or "",
        effective=scopes.macros(machine).lookup(name) or "",
        origin="this machine" if machine and typed(machine) else origin,
    )


class PolicyForm(forms.Form):
    comment = forms.CharField(required=False, help_text="Why, for whoever reads the revisions.")
    based_on = forms.IntegerField(min_value=0, widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None, groups: dict[str, list[Setting]], number: int):
        super().__init__(data, initial={"based_on": number})
        self.groups = groups
        self.settings = [setting for group in groups.values() for setting in group]
        for setting in self.settings:
            box = {"rows": 2, "placeholder": setting.inherited, "spellcheck": "false"}
            self.fields[setting.name] = forms.CharField(
                label=setting.name,
                help_text=setting.help,
                initial=setting.own,
                required=False,
                widget=forms.Textarea(box),
            )

    def sections(self) -> dict[str, list[tuple[Setting, forms.BoundField]]]:
        groups = self.groups.items()
        return {title: [(each, self[each.name]) for each in group] for title, group in groups}

    def changes(self) -> dict[str, str | None]:
        return {each.name: self.cleaned_data[each.name] or None for each in self.settings}

    def fingerprint(self) -> str:
        """A confirmation carries it, and so holds only for the text that was warned about."""
        return hashlib.sha256(json.dumps(self.changes()).encode()).hexdigest()

    def rebase(self, number: int) -> None:
        """Once its author has been shown a newer revision, the same text may be applied."""
        self.data = {**dict(self.data.items()), "based_on": number}
