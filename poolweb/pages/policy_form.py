"""The form for one section of the policy page."""

from dataclasses import dataclass

from django import forms
from django.http import QueryDict

from matchmaking.engine.settings.checks import is_slot_setting
from matchmaking.engine.settings.origins import shown_text, sources, typed_text
from matchmaking.engine.settings.scopes import (
    AnyScope,
    PolicyScope,
    Scopes,
    Settings,
    as_scope,
    layered,
)
from poolweb.pages.common import fingerprint_of
from poolweb.pages.fields import TextField
from poolweb.pages.policy_sections import Entry, Kind, Section

# The form's own fields, which a macro of the same name must not take over.
RESERVED = (
    *("comment", "based_on", "new_name", "new_text"),
    *("reviewed", "confirmed", "csrfmiddlewaretoken"),
)


@dataclass(frozen=True)
class Setting:
    """One setting, as it stands at one scope."""

    name: str
    entry: Entry
    own: str  # as typed for this scope, or empty
    inherited: str
    effective: str
    origin: str

    @property
    def is_on_slots(self) -> bool:
        """Then a dump's slots have their own value, whatever the default."""
        return is_slot_setting(self.name)

    def widget(self) -> forms.Widget:
        linted = {"data-editor": "setting"}
        box = linted | {"placeholder": self.inherited, "spellcheck": "false", "class": "code"}
        if self.entry.kind is Kind.SWITCH and self.own in ("", "true", "false"):
            inherit = f"Inherit ({self.inherited})" if self.inherited else "Inherit"
            return forms.Select(linted, [("", inherit), ("true", "true"), ("false", "false")])
        if self.entry.kind is Kind.EXPRESSION or "\n" in self.own:
            return forms.Textarea(box | {"rows": 2})
        return forms.TextInput(box)


def groups_in_force(
    section: Section, scopes: Scopes, scope: AnyScope, also: Settings | None = None
) -> dict[str, list[Setting]]:
    """`also` are settings that get a box even if they are no longer in force."""
    at = as_scope(scope)
    in_force, wider = scopes.macros(at), scopes.replacing(at, {}).macros(at)

    def setting(entry: Entry) -> Setting:
        named = [_called(each, at) for each in sources(scopes, at, entry.name)]
        return Setting(
            entry.name.upper() if entry.name in RESERVED else entry.name,
            entry,
            own=typed_text(scopes.own(at), entry.name) or "",
            inherited=shown_text(wider, entry.name),
            effective=shown_text(in_force, entry.name),
            origin=", extending ".join(named) or "the default",
        )

    gone = {name: text for name, text in (also or {}).items() if in_force.raw(name) is None}
    fieldsets = section.fieldsets(layered(in_force, gone))
    return {title: list(map(setting, entries)) for title, entries in fieldsets}


def _called(source: PolicyScope, here: PolicyScope) -> str:
    if source.is_pool:
        return "the pool"
    if source.group:
        return str(source)
    if source != here:
        return "its machine"
    return "this slot" if source.slot else "this machine"


class PolicyForm(forms.Form):
    comment = forms.CharField(required=False, help_text="Why, for whoever reads the revisions.")
    based_on = forms.IntegerField(min_value=0, max_value=10**9 - 1, widget=forms.HiddenInput)

    def __init__(
        self,
        data: QueryDict | None,
        section: Section,
        scopes: Scopes,
        scope: PolicyScope,
        base: Settings,
        number: int,
    ):
        """`base` is the scope's own settings as the author saw them."""
        self.groups, self.addition = groups_in_force(section, scopes, scope, base), section.addition
        self.settings = [setting for group in self.groups.values() for setting in group]
        typed = None if data is None else self._brought_forward(data, base)
        super().__init__(typed, initial={"based_on": number})
        for setting in self.settings:
            self.fields[setting.name] = TextField(
                label=setting.name,
                help_text=setting.entry.help,
                initial=setting.own,
                required=False,
                widget=setting.widget(),
            )
        if addition := self.addition:
            self.fields["new_name"] = forms.CharField(label=addition.name_label, required=False)
            self.fields["new_text"] = forms.CharField(label=addition.text_label, required=False)

    def _brought_forward(self, data: QueryDict, base: Settings) -> dict[str, object]:
        """Boxes that were left alone get their present text, so that no newer edit is undone."""
        typed: dict[str, object] = dict(data.items())
        for setting in self.settings:
            seen = typed_text(base, setting.name) or ""
            if data.get(setting.name, seen).replace("\r\n", "\n").strip() == seen:
                typed[setting.name] = setting.own
        return typed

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
        return fingerprint_of(self.changes())

    def rebase(self, number: int) -> None:
        """Once its author has been shown a newer revision, the same text may be applied."""
        self.data = {**self.data, "based_on": number}
