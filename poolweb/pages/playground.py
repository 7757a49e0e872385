"""The playground: any expression against a slot and a job, with each part's value."""

from urllib.parse import urlencode

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from matchmaking.classad import unparse
from matchmaking.engine.lint import Side
from matchmaking.models import Pool
from matchmaking.services.errors import BadExpressionError, InvalidError
from matchmaking.services.policy.playground import Pair, jobs_like, pair_read, slots_like
from poolweb.pages.common import Request, pool_page, refusals_shown_in
from poolweb.pages.fields import CODE, TextField
from poolweb.pages.pointer import Pointer

MAX_PICKED = 2000
# By the value of `?pick=`: its button, whose attribute it is, and the attribute.
QUICK_PICKS: dict[str, tuple[str, Side, str]] = {
    "start": ("Slot's START", "slot", "Start"),
    "slot-rank": ("Slot's RANK", "slot", "Rank"),
    "requirements": ("Job's Requirements", "job", "Requirements"),
    "job-rank": ("Job's Rank", "job", "Rank"),
}


class PlaygroundForm(forms.Form):
    slot = forms.CharField(required=False, help_text="Type any part of its name.")
    job = forms.CharField(required=False, help_text="Type its number, owner or batch name.")
    schedd = forms.CharField(required=False, widget=forms.HiddenInput)
    side = forms.ChoiceField(
        choices=[("slot", "The slot"), ("job", "The job")], widget=forms.RadioSelect
    )
    expr = TextField(
        label="Expression", required=False, strip=False, widget=forms.Textarea(CODE | {"rows": 3})
    )

    def __init__(self, data: dict[str, str], pool: Pool) -> None:
        super().__init__(data)
        self.fields["expr"].widget.attrs["data-editor"] = "job" if data["side"] == "job" else "slot"
        for name in ("slot", "job"):
            self.fields[name].widget.attrs |= CODE | {
                "list": f"{name}-choices",
                "autocomplete": "off",
                "hx-get": reverse("playground-choices", args=[pool.name]),
                "hx-trigger": "input changed delay:200ms",
                "hx-target": f"#{name}-choices",
                "hx-sync": "this:replace",
            }


@pool_page
def playground(request: Request, pool: Pool) -> HttpResponse:
    slots, jobs = slots_like(pool, ""), jobs_like(pool, "", request.user)
    # What the address leaves out is chosen for the reader; what it leaves empty stays empty.
    data = {
        "slot": slots[0].name if slots else "",
        "job": jobs[0].label if jobs else "",
        "side": "slot",
        **{name: request.GET[name] for name in PlaygroundForm.base_fields if name in request.GET},
    }
    form = PlaygroundForm(data, pool)
    context = {"pool": pool, "form": form, "slots": slots, "jobs": jobs, "picks": QUICK_PICKS}
    if form.is_valid():
        with refusals_shown_in(form):
            names = {name: form.cleaned_data[name] for name in ("slot", "job", "schedd")}
            pair = pair_read(reader=request.user, pool=pool, **names)
            if pick := QUICK_PICKS.get(request.GET.get("pick", "")):
                _, side, attribute = pick
                query = names | {"side": side, "expr": _text_of(pair, side, attribute)}
                return redirect(f"{request.path}?{urlencode(query)}")
            context |= _answer(pair, form)
    return render(request, "pages/playground.html", context)


def _text_of(pair: Pair, side: Side, attribute: str) -> str:
    """The definition, ready to edit, or just its name if that would not fit in the box."""
    if side not in pair.ads:
        raise InvalidError(f"Choose a {side} first.", side)
    stored = pair.ads[side].get(attribute)
    text = "" if stored is None else unparse(stored, old_syntax=True)
    return text if 0 < len(text) <= MAX_PICKED and text.isprintable() else f"MY.{attribute}"


def _answer(pair: Pair, form: PlaygroundForm) -> dict[str, object]:
    side, text = form.cleaned_data["side"], form.cleaned_data["expr"]
    answer = {"pair": pair, "my": side, "target": "job" if side == "slot" else "slot"}
    try:
        return answer | {"root": pair.breakdown(text, side) if text.strip() else None}
    except BadExpressionError as error:
        form.add_error("expr", str(error))
        return answer | {"pointer": Pointer.at("expr", error.text, error.offset)}


@pool_page
def choices(request: Request, pool: Pool) -> HttpResponse:
    """The options for the picker that is being typed in."""
    context: dict[str, object]
    if "slot" in request.GET:
        context = {"slots": slots_like(pool, request.GET["slot"].strip())}
    else:
        context = {"jobs": jobs_like(pool, request.GET.get("job", "").strip(), request.user)}
    return render(request, "parts/playground_choices.html", context)
