"""Text that an attribute never holds."""

import re
from collections.abc import Callable, Iterator

from matchmaking.classad import Attribute, Call, Expr, ListExpr, Literal, Span, without_parens
from matchmaking.engine.lint.findings import Fix
from matchmaking.engine.lint.names import is_meant_as_text
from matchmaking.engine.lint.reading import (
    IDENTITIES,
    ORDERINGS,
    Meaning,
    Problem,
    Reading,
    both_ways,
)
from matchmaking.engine.lint.spelling import nearest, slip_of
from matchmaking.engine.lint.standard import CHOICES, USUAL

OTHER_NAMES = {"amd64": "X86_64", "x64": "X86_64", "x86": "INTEL", "i386": "INTEL"}
OTHER_NAMES |= {"darwin": "OSX", "mac": "OSX", "win": "WINDOWS", "running": "Busy"}
BARE_NAMES, FULL_NAMES = ("owner",), ("user", "remoteuser", "remoteowner")
DISTRIBUTIONS = re.compile("ubuntu|debian|centos|rocky|almalinux|redhat|fedora", re.I)


def impossible_values(reading: Reading) -> Iterator[Problem]:
    for subject, span, text, minds_case in _tests(reading):
        meaning = reading.meaning(subject)
        if meaning and not reading.source.varies(span):
            yield from _checked(reading, subject, meaning, span, text, minds_case)


def _tests(reading: Reading) -> Iterator[tuple[Expr, Span, str, bool]]:
    """Each thing compared with a text, where the text is, what it says, and whether case counts."""
    for node in reading.comparisons:
        for subject, op, other in both_ways(node) if node.op not in ORDERINGS else ():
            if isinstance(other, Literal) and isinstance(other.value, str):
                yield subject, other.span, other.value, op in IDENTITIES
            elif isinstance(other, Attribute) and is_meant_as_text(reading, other):
                yield subject, other.span, other.name, False
    for call in reading.nodes:
        if not isinstance(call, Call) or len(call.args) != 2:
            continue
        subject, among = map(without_parens, call.args)
        if call.key in ("member", "identicalmember") and isinstance(among, ListExpr):
            for item in among.items:
                if isinstance(item, Literal) and isinstance(item.value, str):
                    yield subject, item.span, item.value, call.key != "member"
        elif call.key in ("stringlistmember", "stringlistimember") and isinstance(among, Literal):
            for word in re.finditer(r'[^\s,"]+', reading.text(among)):
                span = Span(*(among.span.start + at for at in word.span()))
                yield subject, span, word[0], call.key == "stringlistmember"


def _checked(
    reading: Reading, subject: Expr, meaning: Meaning, span: Span, text: str, minds_case: bool
) -> Iterator[Problem]:
    def writing(value: str) -> Fix:
        is_whole = reading.source.text[span.start] in "\"'"
        return Fix(f'Write "{value}"', f'"{value}"' if is_whole else value)

    name, known, key = meaning.term.name, meaning.term.texts, meaning.key
    if alike := [each for each in known if each.lower() == text.lower()]:
        if minds_case and text not in alike:
            message = (
                f'This test minds case, and {name} is spelt "{alike[0]}", so it never matches.'
            )
            yield Problem("wrong-case", span, message, writing(alike[0]))
        return
    if key in (*BARE_NAMES, *FULL_NAMES):
        yield from _misnamed(meaning, span, text, writing)
    if key not in (*CHOICES, *USUAL) or (key, text) == ("state", "Delete"):
        return
    fact = f'{name} is never "{text[:60]}"'
    owner = next((it for it, all_ in CHOICES.items() if text.title() in all_), None)
    owner = "opsysname" if key == "opsys" and DISTRIBUTIONS.fullmatch(text) else owner
    near = OTHER_NAMES.get(text.lower()) or (nearest if key in CHOICES else slip_of)(text, known)
    if owner and isinstance(subject, Attribute):
        right = reading.vocabulary.slot[owner].name
        fix = Fix(f"Test {right}", f"{subject.prefix}.{right}" if subject.prefix else right)
        message = f"{text} is {_a(right)}, not {_a(name)}. {fact}, so this test decides nothing."
        yield Problem("wrong-value", subject.span, message, fix)
    elif near in known and near:
        yield Problem("wrong-value", span, f"{fact}, so this test decides nothing.", writing(near))
    elif key in CHOICES:
        fix = Fix(f"Write one of {', '.join(CHOICES[key])}")
        yield Problem("wrong-value", span, f"{fact}, so this test decides nothing.", fix)


def _misnamed(
    meaning: Meaning, span: Span, text: str, writing: Callable[[str], Fix]
) -> Iterator[Problem]:
    """A user's name in a form that the attribute does not have."""
    name, is_bare = meaning.term.name, meaning.key in BARE_NAMES
    if "*" in text:
        why, fix = "A * is no wildcard here", Fix("Match a pattern with regexp()")
    elif is_bare and "@" in text and not any("@" in each for each in meaning.term.texts):
        why, fix = f"{name} has no @domain", writing(text.partition("@")[0])
    elif not is_bare and text and "@" not in text:
        full = [it for it in meaning.term.texts if it.startswith(f"{text}@")]
        why, fix = f"{name} is name@domain", writing(full[0]) if full else Fix("Add the @domain")
    else:
        return
    yield Problem("wrong-value", span, f'{why}, so "{text[:60]}" matches nobody.', fix)


def _a(name: str) -> str:
    return f"{'an' if name[0] in 'AEIOU' else 'a'} {name}"
