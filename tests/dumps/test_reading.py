import codecs
import json
import re
import subprocess
import sys
from xml.sax.saxutils import escape, quoteattr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matchmaking.classad import ERROR, UNDEFINED, ClassAd, as_expr, parse, unparse
from matchmaking.formats.ads import cursor
from matchmaking.formats.ads.kinds import Kind, kind_of, split_priorities
from matchmaking.formats.errors import FormatError
from tests.support.dumps import EXPECTED, SAMPLES, read
from tests.support.servers import POOLWEB

FORMS = ("long.txt", "json", "xml")
BANNER = "\n\n-- Schedd: submit.example.org : <127.0.0.1:9618?... @ 12/25/26 12:51:06\n"
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def sample(form, command="q"):
    return (SAMPLES / f"condor_{command}.{form}").read_text()


def refusal(data):
    with pytest.raises(FormatError) as caught:
        read(data)
    return caught.value


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("command", "kind"), [("status", "slot"), ("q", "job"), ("history", "job")]
)
def test_each_sample_is_recognised_by_its_content(command, kind, form):
    kinds = [kind_of(ad) for ad in read(sample(form, command))]
    assert kinds == [kind] * EXPECTED[f"condor_{command}"]["ads"]


def test_the_three_forms_of_one_history_are_the_same_ads():
    long, as_json, xml = (read(sample(form, "history")) for form in FORMS)
    assert long == as_json == xml


def test_both_forms_of_userprio_name_the_same_users():
    (numbered,) = read(sample("long.txt", "userprio"))
    modular = read(sample("modular.txt", "userprio"))
    assert kind_of(numbered) == Kind.PRIORITIES
    assert {kind_of(ad) for ad in modular} == {Kind.SUBMITTER}
    assert [ad["Name"] for ad in split_priorities(numbered)] == [ad["Name"] for ad in modular]


SAVED = {
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "a stray blank row": lambda text: re.sub(r"(.*\bIwd\b)", r"\n\1", text),
    "no final newline": str.rstrip,
    "banner": lambda text: BANNER + text,
    "prompts": lambda text: f"[ann@submit ~]$ condor_q -long\n{text}[ann@submit ~]$ ",
    "PowerShell": lambda text: f"PS C:\\Users\\ann> condor_q.exe -long\n{text}",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form, saved, monkeypatch):
    text = sample(form).replace("carol", "zoë")
    clean, warnings = read(text), []
    # So that the window slides many times.
    monkeypatch.setattr(cursor, "PIECE_BYTES", 4096)
    monkeypatch.setattr(cursor, "MAX_AD_LENGTH", 10_000)
    assert read(saved(text), warnings) == clean
    assert warnings == []


def test_the_output_of_several_commands_can_be_joined():
    parts = [sample(form) for form in FORMS * 2]
    parts += [sample("long.txt", command) for command in ("history", "userprio", "status")]
    expected = [ad for part in parts for ad in read(part)]
    assert read(BANNER.join(parts)) == expected
    assert read("".join(parts)) == expected


def test_a_history_file_has_its_ads_parted_by_stars():
    text = sample("long.txt", "history")
    assert read(text.replace("\n\n", '\n*** Offset = 0 ClusterId = 1 Owner = "a"\n')) == read(text)


def test_a_title_is_passed_over_with_a_warning():
    warnings = []
    assert len(read("Our queue on Monday\n\n" + sample("json"), warnings)) == 11
    assert [str(each) for each in warnings] == [
        "dump:1: The text above the first ad was passed over."
    ]


@pytest.mark.parametrize("empty", ["", "[\n]\n", "<classads>\n</classads>", "All queues are empty"])
def test_an_empty_queue_has_no_ads(empty):
    warnings = []
    assert read(empty, warnings) == []
    assert [each.message for each in warnings] == ["The file holds no ads."]


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        (
            BANNER + "OWNER BATCH_NAME    SUBMITTED   DONE\nann ID: 1",
            4,
            "`condor_q -allusers -long`",
        ),
        (
            " ID     OWNER    SUBMITTED   RUN_TIME     ST COMPLETED   CMD",
            1,
            "`condor_history -long`",
        ),
        ("Name     OpSys      Arch   State\n", 1, "Run `condor_status -long`"),
        ("Last Priority Update: 12/25 12:51\n", 1, "Run `condor_userprio -long`"),
        ("-- Failed to fetch ads from: <127.0.0.1:9618>\n", 1, "the command that made the dump"),
        ((SAMPLES / "events.log").read_text(), 1, "event log"),
        (sample("dump.txt", "config_val"), 1, "configuration"),
        ("Dear Ann,\nhere it is.\n", 1, "condor_status -long"),
        ("A = 1\nB = 2\nwrapped text\n", 3, "not part of an ad"),
        ("A = 1\n\nA = 2\nB = (1 +\nC = 3\n", 4, "condor_status -long"),
        ("".join(f"A{n} = 1\n\n" for n in range(2000)), 2003, "over 1,000 blank lines"),
        ('Name = "a"\nCpus = 1\nName = "b"\nCpus = 1\n', 3, "blank line between two ads"),
        ('[\n{\n"A": 1,\n"B" 2\n}\n]', 4, "not valid JSON"),
        ('[\n{"A": "/Expr(1 +)/"}\n]', 2, "cannot be read"),
        ("[ A = 1;\n B = 1 +* 2 ]", 2, "Expected a value"),
        ('<classads>\n<c>\n<a n="A"><s>&secret;</s></a></c></classads>', 3, "undefined entity"),
        ('<!DOCTYPE classads [<!ENTITY a "b">]>\n<classads/>', 1, "declares entities"),
        ('<c><a n="A"><i>one</i></a></c>', 1, "'one' is not a number"),
        ('[{"A": ' + "[" * 5000 + "]" * 5000 + "}]", 1, "nested"),
        ('<c><a n="A">' + "<l>" * 5000 + "</l>" * 5000 + "</a></c>", 1, "nested"),
        (b"\x1f\x8b\x08\x00", 1, "not a text file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_is_refused_with_its_line_and_cause(text, line, said):
    error = refusal(text)
    assert error.place.line == line
    assert said in error.message


@pytest.mark.parametrize("form", FORMS)
def test_a_file_cut_inside_an_ad_is_refused(form):
    text = sample(form)
    start, end = text.rindex("ClusterId") + 1, text.rindex("TransferIn")
    for cut in range(start, end, 53):
        error = refusal(text[:cut])
        assert "cut short" in error.message, text[cut - 40 : cut]
        assert abs(error.place.line - text.count("\n", 0, cut) - 1) <= 1


@pytest.mark.parametrize("form", ["json", "xml"])
def test_a_list_cut_between_two_ads_is_refused(form):
    text = sample(form).rstrip().rpartition("\n")[0] + "\n"
    assert "cut short" in refusal(text).message
    assert "cut short" in refusal(text + sample(form)).message


@pytest.mark.parametrize("ad", ['A = "{}"\n', '{{"A": "{}"}}', '[A = "{}"]', "<c>{}</c>"])
def test_an_ad_over_the_limit_is_refused(ad):
    assert "4,000,000 characters" in refusal(ad.format("x" * 4_000_000)).message


def test_claim_ids_are_dropped_at_any_depth_and_a_gpus_capability_is_not():
    (ad,) = read(
        '[ claimid = "s"; Capability = "s"; ChildClaimIds = {"s"}; ClaimIdList = "s";'
        ' ClaimIds = "s"; PairedClaimId = "s"; TransferKey = "s"; _condor_PrivAnything = "s";'
        ' Children = {[ClaimId = "s"; Cpus = 1], [Capability = "s"; Cpus = Memory]};'
        ' PublicClaimId = "p"; GPU0 = [Capability = 8.0] ]'
    )
    kept = (
        '[Children = {[Cpus = 1], [Cpus = Memory]}; PublicClaimId = "p"; GPU0 = [Capability = 8.0]]'
    )
    assert as_expr(ad) == parse(kept)


def test_xml_strings_have_htcondors_escapes():
    (ad,) = read(r'<c><a n="A"><s>a\\b "\303\251" &amp;</s></a></c>')
    assert ad["A"] == 'a\\b "é" &'


def test_a_name_in_windows_1252_is_the_same_in_every_form():
    forms = [b'A = "\xe9"', b'{"A": "\xe9"}', r'[A = "\351"]', r'<c><a n="A"><s>\351</s></a></c>']
    assert [read(form)[0]["A"] for form in forms] == ["é"] * 4


names = st.from_regex(r"[A-Z][a-z_0-9]{0,5}X", fullmatch=True)
expressions = st.sampled_from(
    ['a && TARGET.b < 2 || c =?= "]; <&>"', "x[0].y ?: z", 'f(1.5, {2, a}) ? "}" : [k = v]']
).map(parse)
# The old syntax cannot spell a line break, nor every run of backslashes.
one_line = st.text(st.characters(exclude_categories=["C", "Zl", "Zp"], exclude_characters="\\"))


def ads_of(texts):
    leaves = st.one_of(
        st.booleans(),
        st.integers(-(2**63), 2**63 - 1),
        st.floats(),
        texts,
        st.sampled_from([UNDEFINED, ERROR]),
    )
    values = st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3).map(ClassAd)
        ),
        max_leaves=5,
    )
    one = st.dictionaries(names, values | expressions, max_size=5)
    return st.lists(one.map(lambda own: ClassAd({"MyType": "Job", **own})), max_size=3)


def as_long(ads):
    def lines(ad):
        return "".join(f"{k} = {unparse(as_expr(v), old_syntax=True)}\n" for k, v in ad.items())

    return "".join(f"{lines(ad)}\n" for ad in ads)


def as_new(ads):
    return "{\n" + "\n,\n".join(unparse(as_expr(ad)) for ad in ads) + "\n}\n"


def as_json(ads):
    return json.dumps([ad.to_json() for ad in ads], indent=1)


def as_xml(ads):
    def element(value):
        match value:
            case ClassAd():
                inner = (f"<a n={quoteattr(k)}>{element(v)}</a>\n" for k, v in value.items())
                return f"<c>{''.join(inner)}</c>"
            case list():
                return f"<l>{''.join(map(element, value))}</l>"
            case bool():
                return f'<b v="{"t" if value else "f"}"/>'
            case int() | float():
                return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value!r}</r>"
            case str():
                plain = (
                    chr(b) if 32 <= b < 127 and b != 92 else f"\\{b:03o}" for b in value.encode()
                )
                return f"<s>{escape(''.join(plain))}</s>"
        return {UNDEFINED: "<un/>", ERROR: "<er/>"}.get(value) or f"<e>{escape(str(value))}</e>"

    return f'<?xml version="1.0"?>\n<classads>{"".join(map(element, ads))}</classads>'


@seeded
@given(ads_of(one_line))
def test_ads_round_trip_through_the_long_form(ads):
    assert read(as_long(ads)) == ads


@seeded
@given(ads_of(st.text(st.characters(codec="utf-8", exclude_characters="\0"))))
def test_ads_round_trip_through_the_other_forms(ads):
    for written in (as_new, as_json, as_xml):
        assert read(written(ads)) == ads


SPLINTERS = [*'[]{}()<>"\\\n;,=#\0é', "\n\n", "<c>", "</c>", "9" * 5000, "/Expr(", "A = ", "//"]
SMALL = [
    written(read(sample("json", "history"))[:1] * 2).encode()
    for written in (as_long, as_new, as_json, as_xml)
]


@st.composite
def damaged(draw):
    data = draw(st.sampled_from([b"", *SMALL]))
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(data)))
        end = start + draw(st.sampled_from([0, 1, 10, 10_000]))
        patch = draw(st.sampled_from(SPLINTERS).map(str.encode) | st.binary(max_size=20))
        data = data[:start] + patch + data[end:]
    return data


@settings(seeded, max_examples=600)
@given(damaged())
def test_any_bytes_give_storable_ads_or_our_own_error(data):
    try:
        ads = read(data)
    except FormatError as error:
        line = error.place.line
        assert 1 <= line <= len(data.splitlines()) + 1
    else:
        assert [ClassAd.from_json(json.loads(json.dumps(ad.to_json()))) for ad in ads] == ads


def test_the_command_prints_json_without_loading_django():
    command = [sys.executable, "-X", "importtime", POOLWEB, "ads", "-"]
    done = subprocess.run(command, input=sample("xml", "history"), capture_output=True, text=True)
    assert len(json.loads(done.stdout)) == 10
    assert read(done.stdout) == read(sample("json", "history"))
    assert "django" not in done.stderr


def test_the_command_prints_nothing_of_a_refused_file(tmp_path):
    (tmp_path / "q.json").write_text(sample("json")[:-500])
    done = subprocess.run([POOLWEB, "ads", "q.json"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"q\.json:\d+: The file ends in the middle of an ad.*\n", done.stderr)
