import pytest

from matchmaking.formats.errors import FormatError
from matchmaking.models import AuditRecord
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import ForbiddenError
from matchmaking.services.policy.config_files import ConfigUpload, config_export, config_import
from matchmaking.services.policy.edits import policy_preview
from tests.support.pool import Node, cycle, job, set_policy, submit

WORKER = """\
CONDOR_HOST = cm.example.org
SEC_PASSWORD_FILE = hunter2
Friends = (Owner == "ann")
Unused = 1
START = $(Friends)
STARTD.RANK = 3
STRAT = true
"""


def imported(admin, pool, text, includes=None, **options):
    upload = ConfigUpload(text, includes=includes or {})
    return config_import(actor=admin, pool=pool, upload=upload, **options)


def test_policy_is_taken_with_its_macros_and_the_rest_is_listed(admin, pool):
    done = imported(admin, pool, WORKER)
    assert done.settings.taken == {
        "Friends": '(Owner == "ann")',
        "START": "$(Friends)",
        "RANK": "3",
    }
    why = {each.name: each.why for each in done.settings.left_out}
    assert list(why) == ["CONDOR_HOST", "SEC_PASSWORD_FILE", "Unused", "STRAT"]
    assert "security" in why["SEC_PASSWORD_FILE"]
    assert "Did you mean START?" in why["STRAT"]
    assert done.revision.settings["START"] == "$(Friends)"
    assert "hunter2" not in str([done.revision.settings, AuditRecord.objects.first().detail])


def test_a_machines_file_keeps_extending_the_pool(admin, pool, node):
    set_policy(admin, START="a")
    imported(admin, pool, "START = $(START) && b\nSTART = $(START) && c", machine="node1")
    set_policy(admin, START="z")
    assert scopes_of(pool).macros("node1").lookup("START") == "z && b && c"


def test_hardware_macros_are_each_machines_own(admin, pool):
    Node(pool, "four", cpus=4)
    Node(pool, "two", cpus=2)
    imported(admin, pool, "use FEATURE : StaticSlots")
    assert [machine.slots.count() for machine in pool.machines.all()] == [4, 2]


def test_includes_come_from_the_uploads_and_never_from_the_server(admin, pool, tmp_path):
    (tmp_path / "more").write_text("RANK = 1")
    with pytest.raises(FormatError, match="not there"):
        imported(admin, pool, f"include : {tmp_path}/more")
    done = imported(admin, pool, f"include : {tmp_path}/more", {"more": "RANK = 2"})
    assert done.settings.taken == {"RANK": "2"}


def test_a_refused_file_names_its_line_and_stores_nothing(admin, ann, pool):
    with pytest.raises(FormatError, match="condor_config:2: START: "):
        imported(admin, pool, "RANK = 1\nSTART = (true")
    with pytest.raises(ForbiddenError):
        imported(ann, pool, "RANK = 1")
    assert imported(admin, pool, "RANK = 1", dry_run=True).revision is None
    assert pool.revisions.count() == 1


def test_an_export_reads_back_as_the_same_policy(admin, pool, node):
    set_policy(admin, START="VirtualMachineID > 1 ||\nfalse", NOTE="x\n@end\nKILL = true \\")
    set_policy(admin, "node1", START="($(START)) && true")
    set_policy(admin, SLOT_TYPE_9="cpus = 1")
    text = config_export(pool, pool.machines.get())
    assert "SLOT_TYPE_9 = cpus=1\n" in text
    taken = imported(admin, pool, text, dry_run=True).settings.taken
    assert taken["START"] == "(SlotID > 1 ||\nfalse) && true"
    assert (taken["NUM_CPUS"], "KILL" in taken) == ("2", False)


@pytest.mark.parametrize("start", ["VirtualMachineID == 2", 'Name == "vm2@node1"'])
def test_old_spellings_work_in_policy_with_a_hint(admin, ann, pool, node, start):
    (hint,) = policy_preview(actor=admin, pool=pool, changes={"START": start}).warnings
    assert "old spelling" in hint
    set_policy(admin, START=start)
    submit(ann)
    cycle()
    assert job("1.0").slot_name == "slot2@node1"


@pytest.mark.parametrize("wish", ["VirtualMachineID == 2", 'TARGET.Name == "vm2@node1"'])
def test_old_spellings_work_in_jobs(ann, node, wish):
    submit(ann, f"requirements = {wish}")
    cycle()
    assert job("1.0").slot_name == "slot2@node1"


def test_settings_that_only_look_right_are_not_taken(admin, pool):
    live = ["GROUP_QUOTA_a = 1", "SYSTEM_PERIODIC_HOLD_NAMES = x", "SYSTEM_PERIODIC_HOLD_x = false"]
    dead = ["GROUP_QUOTA_b", "GROUP_QUOTA_DYNAMC_a", "SYSTEM_PERIODIC_HOLDD"]
    dead += ["SYSTEM_PERIODIC_HOLD_mem", "ARC_GAHP_COMMAND_LIMIT"]
    text = "\n".join(["GROUP_NAMES = a", *live, *(f"{name} = 1" for name in dead)])
    assert [each.name for each in imported(admin, pool, text).settings.left_out] == dead


def test_an_import_names_the_groups_that_nobody_may_use(admin, pool):
    set_policy(admin, GROUP_NAMES="a", GROUP_USERS_a="ann")
    done = imported(admin, pool, "GROUP_NAMES = a b c\nGROUP_USERS_b = *")
    assert [str(each) for each in done.settings.warnings] == [
        "condor_config:1: Nobody may submit to c yet. Set GROUP_USERS_c to user names, or to *."
    ]
