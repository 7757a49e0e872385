"""Each parser as a function of bytes, which may end only in an answer or in its own refusal."""

import io
import json
from contextlib import suppress
from pathlib import Path

from matchmaking.classad import (
    ClassAd,
    ClassAdSyntaxError,
    evaluate,
    parse,
    parse_ad,
    references,
    unparse,
)
from matchmaking.classad.json_form import ad_from_json
from matchmaking.engine.jobs.admission import admit
from matchmaking.engine.lint import STANDARD, lint_config, lint_expression, lint_submission
from matchmaking.engine.settings.config_import import sort_config
from matchmaking.engine.settings.scopes import Scopes
from matchmaking.formats.ads.dump import read_dump
from matchmaking.formats.config.reader import read_config
from matchmaking.formats.config.writer import write_config
from matchmaking.formats.errors import FormatError
from matchmaking.formats.executables import platforms_of
from matchmaking.formats.macros import Macros
from matchmaking.formats.submit import Manifest, ManifestWorkspace, read_submit
from matchmaking.formats.submit.simple import STARTER, read_simple, write_simple

CASES = Path(__file__).parents[1] / "conformance" / "cases"
JOB = parse_ad('[Owner = "ann"; RequestCpus = 2; Loop = Loop + 1; Names = {"a", "b"}]')
SLOT = parse_ad('[Name = "slot1@node"; Cpus = 4; Memory = 8192; Start = TARGET.RequestCpus < 4]')
UPLOADS = Manifest.of_uploads({"script": b"a b\nc d\n", "items.txt": b"a b\nc d\n"})
SCOPES = Scopes({})


def text_of(data):
    """The services refuse a NUL and an unpaired surrogate before any parser sees them."""
    return data.decode(errors="ignore").replace("\0", "")


def through_json(ad):
    return ad_from_json(json.loads(json.dumps(ad.to_json(), allow_nan=False)), None)


def expression(data):
    for old_syntax in (False, True):
        try:
            expr = parse(text_of(data), old_syntax=old_syntax)
        except ClassAdSyntaxError:
            continue
        printed = unparse(expr)
        assert unparse(parse(printed)) == printed
        references(expr)
        value = evaluate(expr, JOB, SLOT, now=0)
        through_json(ClassAd({"Typed": expr, "Value": value}))


def ad(data):
    with suppress(ClassAdSyntaxError):
        parse_ad(text_of(data))
    try:
        form = json.loads(data)
    except (ValueError, RecursionError):
        return
    if isinstance(form, dict):
        try:
            once = through_json(ad_from_json(form, None))
        except ClassAdSyntaxError:
            return
        assert through_json(once).to_json() == once.to_json()


def submit(data):
    with suppress(FormatError):
        workspace = ManifestWorkspace(UPLOADS, lambda _: b"a b\nc d\n")
        read = read_submit(text_of(data), workspace, owner="ann", max_jobs=20)
        lint_submission(read, [SLOT])
        admit(read, "ann", "pool", SCOPES.settings, 0)
        for job in read.jobs:
            assert through_json(job)["Owner"] == "ann"
            read.inputs(job)


def config(data):
    with suppress(FormatError):
        read = read_config(text_of(data), "config", Macros({}), lambda *_: None)
        lint_config(read)
        taken = sort_config(read, SCOPES, None).taken
        again = read_config(write_config(taken, ""), "again", Macros({}), lambda *_: None)
        assert set(again.places) == {name.lower() for name in taken}


def dump(data):
    with suppress(FormatError):
        for _, each in read_dump(io.BytesIO(data), "dump", lambda _: None):
            through_json(each)


def executable(data):
    for platform in platforms_of(io.BytesIO(data)):
        assert platform.opsys
        assert platform.arch


def lint(data):
    text = text_of(data)
    for side in ("slot", "job"):
        for finding in lint_expression(text, side, STANDARD):
            assert 0 <= finding.start <= finding.end <= len(text)


def simple_form(data):
    """The first line is typed into the form, over the file that the other lines are."""
    typed, _, text = text_of(data).partition("\n")
    typed = typed.replace("\r", "").strip()  # as the form's fields see to
    read_simple(text)
    for name in ("batch_name", "platform", "requirements"):
        assert not read_simple(write_simple(STARTER, {name: typed})).others
        read_simple(write_simple(text, {name: typed}))


TARGETS = {
    each.__name__: each
    for each in (expression, ad, submit, config, dump, executable, lint, simple_form)
}


def seeds(target):
    """Where a search starts: HTCondor's recorded cases, or a bare header of each format."""
    if target in ("expression", "lint"):
        cases = (CASES / "classad.jsonl").read_text().splitlines()
        return [json.loads(case)["expr"].encode(errors="replace") for case in cases[::7]]
    if target == "ad":
        return [json.dumps(each.to_json()).encode() for each in (JOB, SLOT)] + [b"A = 1\nB = A"]
    if target == "executable":
        pe = b"MZ".ljust(60, b"\0") + b"\x40\0\0\0PE\0\0\x64\x86"
        elf = b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\2\0\x3e\0"
        heads = (elf, pe, b"\xcf\xfa\xed\xfe\7\0\0\1", b"\xca\xfe\xba\xbe\0\0\0\1")
        return [head.ljust(400, b"\0") for head in heads]
    folder = {"simple_form": "submit", "dump": "dumps"}.get(target, target)
    files = sorted(path for path in (CASES / folder).rglob("*") if path.is_file())
    found = [path.read_bytes()[:1500] for path in files if "expected" not in path.name]
    return found[:: len(found) // 100 + 1]
