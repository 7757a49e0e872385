"""Makes the job ads, working out only once what a queue statement's jobs have in common."""

from collections.abc import Iterator, Sequence
from functools import partial

from matchmaking.classad import UNDEFINED, ClassAd
from matchmaking.formats.errors import FormatError, Place
from matchmaking.formats.submit import rules
from matchmaking.formats.submit.commands import COMMAND_NAMES, COMMANDS, PLAIN
from matchmaking.formats.submit.description import CUSTOM_PREFIX, Description, key_of
from matchmaking.formats.submit.inputs import NO_FILE
from matchmaking.formats.submit.queue import Queue
from matchmaking.formats.submit.rules import Attributes, Rule
from matchmaking.formats.submit.stencils import TEXT_COMMANDS, stencil_of

_DEFAULTS: Attributes = {
    "MyType": "Job",
    "JobPrio": 0,
    "Rank": 0.0,
    "Out": NO_FILE,
    "Err": NO_FILE,
    "WhenToTransferOutput": "ON_EXIT",
    "JobNotification": 0,
}
_RANDOM = frozenset({"$RANDOM_CHOICE", "$RANDOM_INTEGER"})
# After this many jobs, the cost of the rest is foreseen from theirs.
_SAMPLE = 20


class Builder:
    """The first job's attributes become the shared ad; the others hold how they differ."""

    def __init__(
        self, description: Description, cluster_id: int, fixed: Sequence[Rule], *, abridged: bool
    ) -> None:
        """`fixed` are the rules that apply whatever commands the file has."""
        self._description = description
        self._fixed, self._abridged = fixed, abridged
        self._defaults = {"ClusterId": cluster_id, **_DEFAULTS}
        self.shared = ClassAd()
        self.jobs: list[ClassAd] = []
        self.places: dict[str, Place] = {}

    def add(self, queue: Queue) -> None:
        description = self._description
        shadowed = {
            key: description.origins[key]
            for key in map(str.lower, queue.variables)
            if key in description.origins
        }
        # `queue in (...)` need not use $(Item), so that name is not watched.
        for name in queue.variables:
            if name != "Item":
                description.declare(name, queue.place)
        for doubt in queue.doubts:
            description.report.warnings.add(doubt.place, doubt.message)
        try:
            if queue.size:
                self._add_jobs(queue, queue.bindings(description.report.jobs_made))
        except FormatError as error:
            # Warnings are lost with the file, and a doubtful row may well be the cause.
            hints = "".join(f" See also {doubt}." for doubt in queue.doubts)
            raise FormatError(error.place, error.message + hints) from None
        description.macros.bound = {}
        description.origins |= shadowed

    def _add_jobs(self, queue: Queue, bindings: Iterator[dict[str, str]]) -> None:
        description, report = self._description, self._description.report
        description.macros.bound = next(bindings)
        description.note_stage(len(self.jobs))
        common, first, varying = self._first_job(queue.place)
        if not self.jobs:
            self.shared.update(common | first)
        # What the shared ad has and these jobs lack must be hidden from them.
        spellings = {name.lower(): name for name in common | first}
        lacking: Attributes = {spellings.get(name.lower(), name): UNDEFINED for name in self.shared}
        base = self._differences(lacking | common)
        self._append(base | first)
        textual = [rule for rule in varying if _is_textual(rule)]
        stencil = stencil_of(textual, description, queue.variables, first) if textual else None
        if stencil:
            varying = [rule for rule in varying if rule not in textual]
        if self._abridged and not varying:
            report.jobs_made += queue.size - 1
            return
        spent = report.spent
        for done, description.macros.bound in enumerate(bindings, start=1):
            attributes = base.copy()
            if stencil:
                attributes |= stencil.filled(description.macros.bound)
                report.spent += stencil.cost
            for rule in varying:
                attributes |= rule(description)
            self._append(attributes)
            description.seen.clear()
            report.spent += len(attributes)
            if done % _SAMPLE == 0:
                left = queue.size - done
                report.expect((report.spent - spent) * left // done, left, queue.place)

    def _first_job(self, place: Place) -> tuple[Attributes, Attributes, list[Rule]]:
        """What the jobs have in common, what else the first has, and the rules for that."""
        description = self._description
        moving = _RANDOM.union(description.macros.bound)
        common: Attributes = {}
        first: Attributes = {}
        varying = []
        for rule in self._rules(place):
            description.take_asked()
            description.seen.clear()
            attributes = rule(description)
            description.report.spend(len(attributes), place)
            self._note_places(attributes)
            if description.take_asked().isdisjoint(moving):
                common |= attributes
            else:
                first |= attributes
                varying.append(rule)
        return common, first, varying

    def _rules(self, place: Place) -> list[Rule]:
        description = self._description
        description.report.spend(len(description.custom_keys + description.request_keys), place)
        names = (name for key, name in COMMAND_NAMES.items() if key in description.origins)
        found: list[Rule] = [lambda _: dict(self._defaults), *self._fixed]
        found += [partial(rules.plain, name) for name in dict.fromkeys(names) if name in PLAIN]
        if forced := {key.removeprefix(CUSTOM_PREFIX) for key in description.custom_keys}:
            found = [partial(_unless_forced, forced, rule) for rule in found]
        return found + [partial(rules.custom, key) for key in description.custom_keys]

    def _note_places(self, attributes: Attributes) -> None:
        seen = self._description.seen
        for name in attributes:
            own = (s.place for s in seen if _attribute_of(s.name) == name.lower())
            if place := next(own, None):
                self.places[name.lower()] = place
            elif seen:
                self.places.setdefault(name.lower(), seen[0].place)

    def _append(self, attributes: Attributes) -> None:
        own = self._differences(attributes)
        own["ProcId"] = self._description.report.jobs_made
        self.jobs.append(ClassAd(own, self.shared))
        self._description.report.jobs_made += 1

    def _differences(self, attributes: Attributes) -> Attributes:
        shared = self.shared.own
        return {
            name: value
            for name, value in attributes.items()
            if value != (other := shared.get(name.lower())) or type(value) is not type(other)
        }


def _is_textual(rule: Rule) -> bool:
    if not isinstance(rule, partial):
        return rule is rules.arguments
    if rule.func is rules.plain:
        return rule.args[0] in TEXT_COMMANDS
    return rule.func is _unless_forced and _is_textual(rule.args[-1])


def _unless_forced(forced: set[str], rule: Rule, description: Description) -> Attributes:
    """`+Name` has the last word over any command."""
    attributes = rule(description)
    for name in [name for name in attributes if name.lower() in forced]:
        del attributes[name]
        spelling, place = description.origins[CUSTOM_PREFIX + name.lower()]
        command = COMMAND_NAMES.get(name.lower())
        if command and (setting := description.get(command)):
            description.report.warnings.add(place, f"{spelling} overrides {setting.name}")
    return attributes


def _attribute_of(spelling: str) -> str:
    key = key_of(spelling)
    command = COMMANDS.get(COMMAND_NAMES.get(key, ""))
    return command.attribute.lower() if command else key.removeprefix(CUSTOM_PREFIX)
