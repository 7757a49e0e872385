"""What `q`, `history` and `status` can print in place of their tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import click

from poolweb.cli.client import Ad, json_option
from poolweb.cli.terminal import Columns, print_ads, printable


@dataclass(frozen=True)
class Form:
    af: tuple[str, ...]
    is_long: bool
    as_json: bool

    @property
    def is_table(self) -> bool:
        return not (self.af or self.is_long or self.as_json)

    def print(self, ads: Sequence[Ad], columns: Columns) -> None:
        if self.as_json or self.is_table:
            print_ads(ads, columns, as_json=self.as_json)
        elif self.af:
            _print_values(ads, self.af)
        else:
            _print_long(ads)


def _print_values(ads: Sequence[Ad], expressions: tuple[str, ...]) -> None:
    """Imported here, since no table needs the language."""
    from matchmaking.classad import ClassAd, ClassAdSyntaxError, evaluate, parse, unparse

    try:
        parsed = [parse(text, old_syntax=True) for text in expressions]
    except ClassAdSyntaxError as error:
        raise click.ClickException(f"--af: {printable(str(error))}") from None
    for ad in map(ClassAd.from_json, ads):
        values = (evaluate(expr, ad) for expr in parsed)
        click.echo(printable(" ".join(v if isinstance(v, str) else unparse(v) for v in values)))


def _print_long(ads: Sequence[Ad]) -> None:
    from matchmaking.classad import ClassAd, unparse

    for ad in map(ClassAd.from_json, ads):
        for name in sorted(ad, key=str.lower):
            click.echo(printable(f"{name} = {unparse(ad[name], old_syntax=True)}"))
        click.echo()


class Listing(click.Command):
    """As in HTCondor, --af takes all the words up to the next option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread, is_taking = [], False
        for word, following in zip(args, [*args[1:], "-"], strict=False):
            if word == "--af" and not following.startswith("-"):
                is_taking = True
                continue
            is_taking &= not word.startswith("-")
            spread.append(f"--af={word}" if is_taking else word)
        return super().parse_args(ctx, spread)


def ad_listing(command: Callable[..., None]) -> click.Command:
    """Makes a command of a function that takes a `form`."""

    @click.command(cls=Listing)
    @click.option("--af", multiple=True, metavar="ATTR...", help="Print these values.")
    @click.option("--long", "-l", "is_long", is_flag=True, help="Print whole ads.")
    @json_option
    @wraps(command)
    def with_form(af: tuple[str, ...], is_long: bool, as_json: bool, **others: Any) -> None:
        command(form=Form(af, is_long, as_json), **others)

    return with_form
