"""Each kind of mistake, with no pool at hand."""

import random

import pytest

from matchmaking.engine.lint import STANDARD, lint_expression, lint_settings

# The setting, then its text with the finding's characters in «», its code, and their replacement.
MISTAKES = [
    ("START", "State =?= «'Owner'»", "single-quotes", '"Owner"'),
    ("START", "«'alice'» == TARGET.Owner", "single-quotes", '"alice"'),
    ("START", "member(Owner, {«'ann'», \"bob\"})", "single-quotes", '"ann"'),
    ("START", "OpSys == «LINUX»", "bare-text", '"LINUX"'),
    ("START", "State != «Owner»", "bare-text", '"Owner"'),
    ("PREEMPT", '"Claimed" == «MY.Activity»', "wrong-value", "MY.State"),
    ("PREEMPT", '«state» is "Busy"', "wrong-value", "Activity"),
    ("PREEMPT", 'Activity == «"Suspnded"»', "wrong-value", '"Suspended"'),
    ("START", 'stringListMember(State, "Owner, «Unclaimd»")', "wrong-value", "Unclaimed"),
    ("START", 'Arch == «"amd64"»', "wrong-value", '"X86_64"'),
    ("START", 'OpSys =?= «"Linux"»', "wrong-case", '"LINUX"'),
    ("START", "«TARGET.RequestMemroy» < 4096", "unknown-attribute", "TARGET.RequestMemory"),
    ("START", "(«request_cpus» ?: 1) < 4", "unknown-attribute", "RequestCpus"),
    ("START", "true &&\n  «KeybordIdle» > 60", "unknown-attribute", "KeyboardIdle"),
    ("START", "KeyboardIdle > «StartIdleTime»", "unknown-attribute", "$(StartIdleTime)"),
    ("START", "«TARGET.Frobnicate» > 3", "unknown-attribute", None),
    ("START", "«TARGT».RequestCpus > 3", "unknown-attribute", "TARGET"),
    ("START", "«TARGET.KeyboardIdle» > 60", "wrong-side", "MY.KeyboardIdle"),
    ("START", "«MY.RequestCpus» > 1", "wrong-side", "TARGET.RequestCpus"),
    ("SYSTEM_PERIODIC_HOLD", "MemoryUsage > «Memory»", "wrong-side", None),
    ("START", "«isUndefind»(Owner)", "unknown-function", "isUndefined"),
    ("START", "«ifThenElse(Cpus > 1, true)»", "arguments", None),
    ("START", '«member»(Owner, "ann, bob")', "arguments", "stringListIMember"),
    ("START", '«stringListMember»(Owner, {"ann", "bob"})', "arguments", "identicalMember"),
    ("START", 'regexp(«"*.lab.org"», Machine)', "arguments", None),
    ("START", 'Owner != «"bob@lab.org"»', "wrong-value", '"bob"'),
    ("START", 'Owner == «"cms*"»', "wrong-value", None),
    ("PREEMPTION_REQUIREMENTS", 'RemoteOwner =!= «"ann"»', "wrong-value", None),
    ("START", 'RequestMemory < «"4 GB"»', "type-mismatch", "4096"),
    ("RANK", "pow(2, «JobPrio»)", "rank-uncapped", "min({JobPrio, 10})"),
    ("RANK", "(«7 - VirtualMachineID»)", "rank-ignores-job", None),
    ("SLOT_TYPE_1_RANK", "«MY.KFlops / $(HOUR) + Memory»", "rank-ignores-job", None),
    ("NEGOTIATOR_PRE_JOB_RANK", "«TARGET.JobPrio»", "rank-ignores-slot", None),
    ("RANK", "«-min({max({JobPrio, 0}), 9})» + 10", "rank-backwards", None),
    ("RANK", "«ifThenElse(TARGET.JobPrio > 5, 1, 9)»", "rank-backwards", None),
    ("NEGOTIATOR_STRICT_PRIORITY", "«100 - JobPrio»", "rank-backwards", None),
    ("RANK", 'Owner == "bob" ? «-1» : 5', "rank-negative", None),
    ("RANK", '«(Owner == "bob") * -100»', "rank-negative", None),
    ("RANK", "10 * «TARGET.JobPrio» + 1", "rank-uncapped", "min({TARGET.JobPrio, 10})"),
    ("RANK", "max({«JobPrio», 0})", "rank-uncapped", "min({JobPrio, 10})"),
    ("RANK", "JobPrio > 0 ? «JobPrio» : 0", "rank-uncapped", "min({JobPrio, 10})"),
    ("RANK", "«TARGET.Boost» ?: 0", "rank-uncapped", "min({TARGET.Boost, 10})"),
    ("START", '«TARGET.AcctGroup == "a"»', "may-be-undefined", 'TARGET.AcctGroup =?= "a"'),
    ("START", "«0 != RequestGPUs»", "may-be-undefined", "0 =!= RequestGPUs"),
    ("START", "!«TARGET.NiceUser»", "may-be-undefined", "(TARGET.NiceUser ?: false)"),
    ("START", "!(«RequestGPUs > 0»)", "may-be-undefined", "((RequestGPUs > 0) =?= true)"),
    ("START", "RemoteOwner «==» UNDEFINED", "compares-undefined", "=?="),
    ("START", 'RequestMemory > «"2048"»', "type-mismatch", "2048"),
    ("START", "«7» =?= Owner", "type-mismatch", '"7"'),
    ("START", "«Owner > Cpus»", "type-mismatch", None),
    ("START", 'JobUniverse == «"vanilla"»', "type-mismatch", "5"),
    ("START", 'Owner == "a" || «"b"»', "type-mismatch", 'Owner == "b"'),
    ("START", '«"Cpus > 1"»', "quoted-name", "Cpus > 1"),
    ("START", 'Owner «=» "ann"', "assignment", "=="),
    ("START", "Cpus > $(MINUTE) && (SlotID «=» 1)", "assignment", "=="),
    ("START", "Cpus «=>» 2", "syntax", ">="),
    ("START", "Cpus «<>» 2", "syntax", "!="),
    ("START", "Cpus > 2 «AND» SlotID > 1", "syntax", "&&"),
    ("START", "RequestMemory < «4GB»", "syntax", "4096"),
    ("START", "Disk > «2 GB»", "syntax", "2097152"),
    ("START", "Cpus «>»  ", "syntax", None),
    ("START", "(Cpus > 2) «&» (SlotID > 1)", "bitwise", "&&"),
    ("START", "«1 < Cpus < 5»", "chained-comparison", "1 < Cpus && Cpus < 5"),
    ("START", "SlotID == 1 || «2»", "always-true", "SlotID == 2"),
    ("START", "«$(START) || Cpus > 1»", "always-true", None),
    ("START", '«Owner != "a" || "b" != TARGET.Owner»', "always-true", ...),
    ("START", "«ClockMin > 1020 && Cpus > 1 && 480 > ClockMin»", "never-true", None),
    ("START", 'Cpus > 1 || («OpSys == "LINUX" && !(OpSys != "OSX")»)', "never-true", ...),
    ("START", "ClockDay == 6 || «ClockDay == 7»", "never-true", None),
    ("START", "«MY.Memory >= Memory»", "always-true", None),
    ("START", "«RequestCpus < 0»", "never-true", None),
    ("PREEMPT", "«KeyboardIdle < 60 && false»", "never-true", None),
    ("START", "TARGET.RequestMemory <= «4»", "wrong-unit", "4096"),
    ("START", "«4 * 1024 * 1024 * 1024» < Memory", "wrong-unit", "4096"),
    ("START", "RequestMemory / RequestCpus < «4194304»", "wrong-unit", "4096"),
    ("START", "«RequestMemory < Memory * 1024»", "wrong-unit", None),
    ("START", "«not»(Cpus > 1)", "unknown-function", "!"),
    ("START", "Disk > «10»", "wrong-unit", "10485760"),
    ("PREEMPT", "ImageSize > «Memory»", "wrong-unit", "(Memory) * 1024"),
    ("START", "Cpus > «$(MINUET)» + 1", "unset-macro", "$(MINUTE)"),
]
SOUND = [
    ("START", "false"),
    ("START", "$(START) && Cpus > 1"),
    ("START", "(ClockMin >= 0 && ClockMin < 480) || ClockMin > 1020 || ClockDay == 0"),
    ("START", 'TARGET.Project =?= "a" || TARGET.Rack =?= MY.Rack || TARGET.IsLong =!= true'),
    ("START", '!isUndefined(AcctGroup) && AcctGroup == "a" || (TIER == "LOW") =?= true'),
    ("START", "TARGET.RequestGPUs > 0 || TARGET.ExpectedRuntime <= 600"),
    ("START", "ImageSize <= (Memory - 15) * 1024 && RequestMemory / 1024 <= 4"),
    ("START", "RequestMemory < $(DETECTED_MEMORY) / 2 && Memory > 0"),
    ("START", "SlotID > $(NUM_CPUS) - 1 && SlotID < 8"),
    ("START", '"$(HOSTNAME)" == "node1"'),
    ("START", 'vm1_State == "Claimed" && TotalVirtualMachines > 1 && slot2_Activity != "Busy"'),
    ("START", "'Memory' > 2048 && [a = 1; b = a].b == 1"),
    ("START", 'opsys == "linux" && countMatches(Capability > 7, AvailableGPUs) > 0'),
    ("START", "random(10) < 3 && random(10) > 5"),
    ("START", '(Owner == "a" && SlotID == 1) || (Owner != "a" && SlotID != 1)'),
    ("START", 'regexp("^cms(prod)?\\d+$", Owner, "i") || User == "ann@lab.org"'),
    ("START", 'member(Owner, split("a b")) || stringListMember(Owner, "c, d")'),
    ("RANK", "0"),
    ("RANK", '(Owner == "a") * 10 + (Owner == "b") - (TARGET.NiceUser =?= true)'),
    ("RANK", 'Scheduler =?= "DedicatedScheduler@host"'),
    ("RANK", "min({TARGET.JobPrio, 10}) + TARGET.RequestCpus"),
    ("RANK", "ifThenElse(JobPrio > 10, 10, JobPrio)"),
    ("RANK", "10 >= JobPrio ? JobPrio : 10"),
    ("RANK", 'ifThenElse(Owner == "boss", JobPrio, 0)'),
    ("RANK", "ImageSize"),
    ("PREEMPTION_REQUIREMENTS", "RemoteUserPrio > SubmitterUserPrio * 1.2 && $(StateTimer) > 60"),
    ("NEGOTIATOR_POST_JOB_RANK", "MY.FillOrder * -100 - SlotID"),
    ("SYSTEM_PERIODIC_REMOVE", "JobStatus == 5 && HoldReasonCode != 1 && CurrentTime - QDate > 9"),
]


def found(**settings):
    return {
        name: [(it.code, it.text[it.start : it.end]) for it in findings]
        for name, findings in lint_settings([], settings).items()
    }


@pytest.mark.parametrize(("name", "marked", "code", "replacement"), MISTAKES)
def test_a_mistake_is_marked_and_its_fix_mends_it(name, marked, code, replacement):
    text = marked.replace("«", "").replace("»", "")
    [finding] = lint_settings([], {name: text})[name]
    assert finding.code == code
    assert (finding.start, finding.end) == (marked.index("«"), marked.index("»") - 1)
    assert finding.fix or finding.severity == "error"
    if replacement is not ...:
        assert (finding.fix and finding.fix.replacement) == replacement
    if replacement:
        assert found(**{name: finding.fixed()}) == {}


@pytest.mark.parametrize(("name", "text"), SOUND)
def test_sound_policy_raises_nothing(name, text):
    assert found(**{name: text}) == {}


def test_one_text_can_hold_several_mistakes():
    assert found(START="Activity =?= 'Owner'", RANK="JobPrio * -1") == {
        "START": [("wrong-value", "Activity"), ("single-quotes", "'Owner'")],
        "RANK": [
            ("rank-uncapped", "JobPrio"),
            ("rank-backwards", "JobPrio * -1"),
            ("rank-negative", "JobPrio * -1"),
        ],
    }


def test_a_rank_of_slots_is_offered_the_fill_order_recipe():
    [finding] = lint_settings([], {"RANK": "7 - SlotID"})["RANK"]
    assert finding.fix.recipe == "fill-order"


def test_nobody_evicts_where_preemption_is_off():
    assert found(RANK="JobPrio", NEGOTIATOR_CONSIDER_PREEMPTION="false") == {}


def test_a_mistake_in_an_edited_macro_is_marked_there_once():
    settings = {"BIG": "$(HOUR) < Memroy", "START": "$(BIG) || Cpus > 1", "PREEMPT": "!($(BIG))"}
    assert found(**settings) == {"BIG": [("unknown-attribute", "Memroy")]}


def test_a_mistake_in_a_kept_macro_is_marked_at_its_use_and_not_replaced():
    kept = {"BIG": "Memroy > 100", "PREEMPT": "Cpus = 1"}
    [(name, [finding])] = lint_settings([kept], {"START": "Cpus > 1 && $(BIG)"}).items()
    assert (name, finding.excerpt.marked, finding.fix.replacement) == ("START", "$(BIG)", None)


def test_an_edited_macro_that_spoils_a_kept_setting_is_marked():
    [finding] = lint_settings([{"START": "Owner > $(N)"}], {"N": "Cpus"})["N"]
    assert finding.message.startswith("In START: Owner is text")


def test_a_contradiction_with_the_wider_scope_is_found():
    [finding] = lint_settings([{"START": "Cpus > 8"}], {"START": "$(START) && Cpus < 4"})["START"]
    assert (finding.code, finding.excerpt.marked) == ("never-true", "$(START) && Cpus < 4")


def test_declared_attributes_are_known_with_their_types():
    declared = {"STARTD_ATTRS": "Room Friend", "Room": '"B12"', "Friend": 'TARGET.Owner == "a"'}
    declared |= {"MACHINE_RESOURCE_Fpgas": "2"}
    assert found(**declared, START="MY.Room != Owner && RequestFpgas < Fpgas", RANK="Friend") == {}
    assert found(**declared, START="Room == 12") == {"START": [("type-mismatch", "12")]}


def test_a_circle_of_macros_is_a_finding():
    assert found(START="$(A)", A="$(START) $(B)", B="$(A)")["A"] == [("macro", "$(START) $(B)")]


@pytest.mark.parametrize("op", ["+", "||", "&&", "*", "<"])
def test_a_long_chain_is_survived(op):
    assert "START" in found(START=f" {op} ".join(["Memroy"] * 1500))


def test_any_text_gives_findings_within_it():
    words = [word for row in MISTAKES for word in row[1].replace("«", "").replace("»", "").split()]
    values = ["JobPrio", "Memory", "1e999", "0", "-1", '""', "undefined", "error", "{}", "'a b'"]
    rng = random.Random(1)

    def tree(depth):
        if not depth:
            return rng.choice(values)
        form = rng.choice(
            ["({} %s {})", "-({}) %s {}", "min({{{}, {}}}) %s 1", "({} %s 1 ? {} : 2)"]
        )
        op = rng.choice(["+", "*", "/", "==", "=?=", "<", "&&", "||"])
        return (form % op).format(tree(depth - 1), tree(rng.randrange(depth)))

    for _ in range(150):
        for text in (" ".join(rng.sample(words, 3)), tree(rng.randint(1, 3))):
            by_name = lint_settings([], {"START": text, "RANK": text})
            for each in sum(by_name.values(), lint_expression(text, "job", STANDARD)):
                assert 0 <= each.start <= each.end <= len(text)
