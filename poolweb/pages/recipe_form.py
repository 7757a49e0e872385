"""A recipe's options as a form."""

from typing import get_args

from django import forms
from django.http import QueryDict
from pydantic.fields import FieldInfo

from matchmaking.engine.recipes.editing import record_of
from matchmaking.engine.recipes.recipe import Recipe
from matchmaking.engine.settings.scopes import Scopes
from poolweb.pages.fields import CODE, TextField


class RecipeForm(forms.Form):
    """It checks only types. The recipe checks the rest."""

    def __init__(
        self, data: QueryDict | None, kind: type[Recipe], scopes: Scopes, machine: str | None
    ) -> None:
        record, macros = record_of(kind, scopes.own(machine)), scopes.macros(machine)
        values = kind().model_dump() | (record.options if record else {})
        values |= {it: macros.raw(name) or values[it] for it, name in kind.shown_settings.items()}
        super().__init__(data, initial=values)
        for name, option in kind.model_fields.items():
            if machine is None or name not in kind.pool_options:
                field = self.fields[name] = _field(option)
                field.label, field.help_text = option.title, option.description or ""


def _field(option: FieldInfo) -> forms.Field:
    kind, box = option.annotation, option.json_schema_extra
    if kind is bool:
        return forms.BooleanField(required=False)
    if kind is float:
        return forms.FloatField()
    if kind in (int, int | None):
        return forms.IntegerField(required=kind is int)
    if kind is str:
        widget = forms.Textarea({**CODE, **box}) if isinstance(box, dict) else forms.TextInput(CODE)
        return TextField(required=False, widget=widget)
    return forms.ChoiceField(choices=[(choice, choice) for choice in get_args(kind)])
