import pytest

from matchmaking.models import Job
from matchmaking.models.policy import scopes_of
from matchmaking.services.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from matchmaking.services.policy.edits import (
    BadSettingError,
    UnconfirmedError,
    policy_apply,
    policy_preview,
)
from tests.support.pool import Node, cycle, job, set_policy, submit


def test_a_machine_overrides_and_extends_the_pool(admin, ann, pool, node):
    Node(pool, "node2", slots=2)
    set_policy(admin, START="SlotID == 2")
    set_policy(admin, "node1", START='($(START)) && TARGET.Owner == "bob"')
    submit(ann, count=4)
    cycle()
    assert list(Job.objects.exclude(slot_name="").values_list("slot_name")) == [("slot2@node2",)]


def test_a_revision_keeps_its_scopes_other_settings_and_leaves_earlier_ones_alone(admin, pool):
    first = set_policy(admin, START="false", RANK="1")
    second = set_policy(admin, start="true", RANK=None)
    first.refresh_from_db()
    assert (first.settings["START"], first.settings["RANK"]) == ("false", "1")
    assert second.settings.keys() == first.settings.keys() - {"START", "RANK"} | {"start"}
    assert scopes_of(pool).macros().lookup("START") == "true"
    assert set_policy(admin, start="true") is None


def test_a_syntax_error_points_at_its_character_and_stores_nothing(admin, pool):
    with pytest.raises(BadSettingError) as refusal:
        set_policy(admin, START="Memory > > 4")
    assert (refusal.value.field, refusal.value.offset) == ("START", 9)
    assert pool.revisions.count() == 1


def test_a_pool_edit_that_would_break_a_machines_setting_is_refused(admin, node):
    set_policy(admin, LIMIT="4")
    set_policy(admin, "node1", START="Cpus < $(LIMIT)")
    with pytest.raises(BadSettingError, match="on node1"):
        set_policy(admin, LIMIT=None)


@pytest.mark.parametrize(
    "changes",
    [
        {"START": ""},
        {"A": "$(B)", "B": "$(A)"},
        {"PRIORITY_HALFLIFE": "0"},
        {"NEGOTIATOR_INTERVAL": "soon"},
        {"NEGOTIATOR_PRE_JOB_RANK": "(1"},
        {"NEGOTIATOR_CONSIDER_PREEMPTION": "perhaps"},
        {"two words": "1"},
        {"START": "true\0"},
    ],
)
def test_a_setting_that_would_not_work_is_refused(admin, pool, changes):
    with pytest.raises(InvalidError):
        set_policy(admin, **changes)


def test_only_admins_edit_and_only_known_machines(admin, ann, pool):
    with pytest.raises(ForbiddenError):
        set_policy(ann, START="false")
    with pytest.raises(NotFoundError):
        set_policy(admin, "nosuch", START="false")


def test_an_edit_that_strands_jobs_needs_confirming(admin, ann, pool, node):
    submit(ann, count=3)
    cycle()
    with pytest.raises(UnconfirmedError, match="leave 1 job with no machine") as refusal:
        policy_apply(actor=admin, pool=pool, changes={"START": "false"})
    assert refusal.value.preview.stranded == ["1.2"]


def test_a_preview_names_the_jobs_that_then_start(admin, ann, pool, node):
    set_policy(admin, START="false")
    submit(ann, count=3)
    preview = policy_preview(actor=admin, pool=pool, changes={"START": "TARGET.ProcId == 1"})
    assert preview.starting == ["1.1"]
    policy_apply(actor=admin, pool=pool, changes={"START": "TARGET.ProcId == 1"})
    assert cycle().matches == 1
    assert job("1.1").status == Job.Status.RUNNING


def test_a_stale_edit_is_refused_unless_the_other_was_in_another_scope(admin, pool, node):
    seen = pool.policy_number
    set_policy(admin, "node1", RANK="1")
    assert policy_apply(actor=admin, pool=pool, changes={"RANK": "2"}, based_on=seen)
    with pytest.raises(ConflictError, match="changed these settings meanwhile"):
        policy_apply(actor=admin, pool=pool, changes={"RANK": "3"}, based_on=seen)
