"""Choosing a password. The service judges its strength."""

from django import forms
from django.http import QueryDict

from matchmaking.models import User
from matchmaking.services.accounts.users import LONGEST_PASSWORD


def _password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(
        label=label, help_text=help_text, max_length=LONGEST_PASSWORD, strip=False, widget=widget
    )


class NewPasswordForm(forms.Form):
    password = _password_field("New password", "new-password", "At least 8 characters.")
    again = _password_field("New password again", "new-password")

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


class ChangePasswordForm(NewPasswordForm):
    present = _password_field("Present password", "current-password")

    field_order = ["present"]

    def __init__(self, data: QueryDict | None, user: User) -> None:
        super().__init__(data)
        if not user.has_usable_password():
            del self.fields["present"]
