"""`poolweb negotiate --set`: an edit of a folder's config, laid over its slots."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import click

from matchmaking.classad import ClassAd
from matchmaking.engine.lint.settings import lint_settings
from matchmaking.engine.lint.standard import STANDARD
from matchmaking.engine.negotiation.negotiate import negotiate
from matchmaking.engine.negotiation.plan import Plan
from matchmaking.engine.negotiation.snapshot import Snapshot
from matchmaking.engine.previews.comparison import compare
from matchmaking.engine.previews.outlook import Outlook
from matchmaking.engine.previews.overlay import Overlay, is_advertised
from matchmaking.engine.previews.preview import Preview
from matchmaking.engine.previews.tenants import dumped_tenants, label_of
from matchmaking.engine.settings.checks import NEGOTIATOR_EXPRESSIONS
from matchmaking.engine.settings.negotiator import Policy, SettingError
from matchmaking.engine.settings.remarks import remarks
from matchmaking.engine.settings.scopes import Scopes, merged
from matchmaking.engine.settings.values import SettingSyntaxError, expression
from matchmaking.formats.macros import MacroError
from matchmaking.formats.old_spellings import modern_expression, modern_name
from poolweb.cli.pool_folder import FolderConfig
from poolweb.cli.terminal import pointer, printable

ASSIGNMENT = re.compile(r"\s*([a-z_][\w.]{0,199})\s*=(.*)", re.I | re.A | re.S)
MAX_SETTING_LENGTH = 100_000
ADS_SAMPLED = 1000


class OfflineEdit:
    """`snapshot` and `policy` are those under the edit."""

    def __init__(
        self, config: FolderConfig, assignments: Sequence[str], snapshot: Snapshot, now: float
    ) -> None:
        self._config, self._unedited, self._now = config, snapshot, now
        self._tenants = dumped_tenants(snapshot.slots, snapshot.jobs, now)
        self._typed = _changes(assignments)
        try:
            self._work_out()
        except SettingSyntaxError as error:
            raise click.ClickException(f"{error}\n{pointer(error.text, error.offset)}") from None
        except (SettingError, MacroError) as error:
            raise click.ClickException(printable(str(error))) from None

    def _work_out(self) -> None:
        modern = {modern_name(k): modern_expression(text) for k, text in self._typed.items()}
        edited = self._config.edited(modern)
        # A slot setting's $(NAME) is left for each slot to fill in; any other's is the file's.
        changes = {
            name: text if is_advertised(name) else edited.macros.raw(modern_name(name))
            for name, text in self._typed.items()
        }
        self._before = Scopes(self._config.typed())
        self._after = Scopes(merged(self._before.pool, changes))
        for name in NEGOTIATOR_EXPRESSIONS:
            expression(edited.macros, name)
        self.policy = edited.policy()
        overlay = Overlay(self._before, self._after, self._now, lambda _: self._tenants)
        self.snapshot = replace(self._unedited, slots=overlay(self._unedited.slots))
        self.warnings = [sentence for _, sentence in remarks(self._after, None, changes)]
        self.warnings += overlay.warnings(self._unedited.slots)

    def findings(self) -> Iterator[str]:
        """Lint's, about the edit alone."""
        slots, jobs = (_sample(ads) for ads in (self._unedited.slots, self._unedited.jobs))
        vocabulary = STANDARD.having_seen("slot", slots).having_seen("job", jobs)
        for name, findings in lint_settings([self._before.pool], self._typed, vocabulary).items():
            for each in findings:
                yield f"{name}: {each.advice}\n{pointer(each.text, each.start, each.end)}"

    def preview(self, plan: Plan) -> Preview:
        """`plan` is the cycle's under the edit."""
        policy = self._config.policy()
        before = self._outlook(self._unedited, policy, negotiate(self._unedited, policy, self._now))
        return compare(before, self._outlook(self.snapshot, self.policy, plan), self.warnings)

    def _outlook(self, snapshot: Snapshot, policy: Policy, plan: Plan) -> Outlook:
        jobs = snapshot.jobs
        return Outlook(
            snapshot, plan, policy, self._now, lambda at: label_of(jobs[at]), self._tenants
        )


def _changes(assignments: Sequence[str]) -> dict[str, str]:
    changes: dict[str, str] = {}
    for word in assignments:
        if not (found := ASSIGNMENT.fullmatch(word)):
            raise click.ClickException(
                f"Write --set NAME=EXPR, in quotes if it has spaces, not {word[:40]!r}."
            )
        name, text = found[1], found[2].strip()
        if len(text) > MAX_SETTING_LENGTH:
            raise click.ClickException(f"{name} has over {MAX_SETTING_LENGTH:,} characters.")
        if name.lower() in map(str.lower, changes):
            raise click.ClickException(f"{name} is set twice.")
        changes[name] = text
    return changes


def _sample(ads: Sequence[ClassAd]) -> list[ClassAd]:
    """One ad for each set of names, and an even spread for their values."""
    by_names = {tuple(ad.own): ad for ad in ads}
    return [*by_names.values(), *ads[:: len(ads) // ADS_SAMPLED + 1]]
