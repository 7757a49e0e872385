"""Lint for the expressions of a submit file."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from matchmaking.classad import Attribute, ClassAd, Expr
from matchmaking.engine.lint.checking import Checker, Found
from matchmaking.engine.lint.files import FileFinding, in_files
from matchmaking.engine.lint.reading import Purpose, Role
from matchmaking.engine.lint.source import Origin, define
from matchmaking.engine.lint.standard import STANDARD
from matchmaking.engine.lint.vocabulary import Term, Vocabulary, term_for
from matchmaking.formats.submit import Submission
from matchmaking.formats.submit.commands import COMMAND_NAMES, COMMANDS
from matchmaking.formats.submit.description import CUSTOM_PREFIX, key_of

MAX_EXPRESSIONS = 100
MAX_SLOTS = 100
# By attribute: what it is for, and whether it can read the machine.
PURPOSES: dict[str, tuple[Purpose, bool]] = {
    "requirements": ("admission", True),
    "rank": ("slot order", True),
    "requestmemory": ("memory", True),
    **dict.fromkeys(("requestcpus", "requestdisk", "requestgpus"), ("value", True)),
    **dict.fromkeys(("maxjobretirementtime", "jobmaxvacatetime"), ("value", True)),
    **dict.fromkeys(("periodichold", "periodicrelease", "periodicremove"), ("condition", False)),
    **dict.fromkeys(("periodicvacate", "onexithold", "onexitremove"), ("condition", False)),
    **dict.fromkeys(("leavejobinqueue", "retry_until"), ("condition", False)),
    **dict.fromkeys(("periodicholdreason", "onexitholdreason"), ("value", False)),
}
# The reader has refused these or warned of them, or they are its own syntax, such as 2GB.
SAID_ALREADY = ("syntax", "assignment", "macro", "unset-macro", "quoted-name")


def lint_submission(read: Submission, slots: Sequence[ClassAd] = ()) -> list[FileFinding]:
    """Of each queue statement's first job. Without `slots`, only standard attributes are known."""
    vocabulary = _knowing(slots) if _reads_machines(read) else STANDARD
    checker, done = Checker(vocabulary), 0
    found: list[Found] = []
    for stage in read.stages:
        for each in read.assignments[done : stage.assignments]:
            define(checker.definitions, key_of(each.name), each.text, Origin.TYPED, each.place)
        job, done = read.jobs[stage.first_job], stage.assignments
        checker.vocabulary, checker.macros = _with_job(vocabulary, job), stage.macros
        roles = ((it, role) for key, it in checker.definitions.items() if (role := _role(key, job)))
        for definition, role in islice(roles, MAX_EXPRESSIONS):
            found += checker.check(definition, role)
    return in_files([it for it in found if it.finding.code not in SAID_ALREADY], read.texts)


def _reads_machines(read: Submission) -> bool:
    return any(_attribute(key_of(it.name)) in ("requirements", "rank") for it in read.assignments)


def _knowing(slots: Sequence[ClassAd]) -> Vocabulary:
    """Types and values come from a sample, but names from every slot."""
    ads = {id(ad): ad for slot in slots for ad in (slot, slot.parent) if ad is not None}
    names = {key: ad for ad in ads.values() for key in ad.own}
    vocabulary = STANDARD.having_seen("slot", slots[:: len(slots) // MAX_SLOTS + 1])
    rare = {name for key in names.keys() - vocabulary.slot for name in names[key]}
    return vocabulary.adding("slot", (Term(name, is_optional=True) for name in rare))


def _with_job(vocabulary: Vocabulary, job: ClassAd) -> Vocabulary:
    own = (term_for(name, job[name]) for name in job if name.lower() not in vocabulary.job)
    return replace(vocabulary.adding("job", own), seen=vocabulary.seen | {"job"})


def _attribute(key: str) -> str:
    if key.startswith(CUSTOM_PREFIX):
        return key.removeprefix(CUSTOM_PREFIX)
    command = COMMANDS.get(name := COMMAND_NAMES.get(key, ""))
    return (command.attribute.lower() or name) if command else ""


def _role(key: str, job: ClassAd) -> Role | None:
    attribute = _attribute(key)
    value = job.lookup(attribute)
    if (
        isinstance(value, Attribute)
        and not value.scope
        and attribute not in ("requirements", "rank")
    ):
        return None  # The reader has asked whether a text or a macro was meant.
    if attribute in PURPOSES:
        purpose, has_target = PURPOSES[attribute]
        return Role(key.removeprefix(CUSTOM_PREFIX), purpose, "job", "slot" if has_target else None)
    is_custom = key.startswith(CUSTOM_PREFIX) and isinstance(value, Expr)
    return Role(attribute, "value", "job", "slot") if is_custom else None
