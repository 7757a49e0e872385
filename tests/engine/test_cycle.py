"""What the recorded cycles do not show: live pools, and where we part from HTCondor."""

import pytest

from matchmaking.classad import parse
from matchmaking.engine.negotiation.plan import Preemption
from matchmaking.engine.settings.negotiator import Policy, SettingError
from tests.engine.pools import claimed, cycle, jobs, machine, shares, slot, standing


def groups(**quotas):
    """A quota under one is a fraction. `a_b` is the group a.b."""
    named = {name.replace("_", "."): quota for name, quota in quotas.items()}
    return {"GROUP_NAMES": " ".join(named)} | {
        f"GROUP_QUOTA_{'DYNAMIC_' * (0 < quota < 1)}{name}": str(quota)
        for name, quota in named.items()
    }


def test_a_last_pass_fills_the_slot_that_the_slices_leave():
    plan = cycle(
        [slot()] * 12, jobs("ann", 20) + jobs("bob", 20), ann=standing(282), bob=standing(918)
    )
    assert shares(plan) == {"ann": 9, "bob": 3}


def test_a_floor_counts_what_is_already_held():
    pool = [claimed("bob")] * 3 + [slot()] * 6
    plan = cycle(pool, jobs("ann", 9) + jobs("bob", 9), bob=standing(1e9, floor=4))
    assert shares(plan) == {"bob": 1, "ann": 5}


def test_a_wide_slot_never_passes_a_ceiling():
    assert shares(cycle([slot(Cpus=4)] * 3, jobs("ann", 3), ann=standing(ceiling=5))) == {"ann": 4}


def test_ranks_keep_double_precision():
    pool = [slot(rank="100", Memory=memory) for memory in (1020, 1000, 1040)]
    assert cycle(pool, jobs("ann")).matches[0].slot == 1


def test_all_due_rank_preemptions_happen_in_one_cycle_whatever_the_share():
    plan = cycle(
        [claimed("bob", rank="TARGET.JobPrio")] * 5, jobs("ann", 9, JobPrio=2), ann=standing(1e9)
    )
    assert [(it.preempts, it.slot_rank) for it in plan.matches] == [(Preemption.RANK, 2)] * 5


def test_among_equals_unclaimed_beats_rank_preemption_which_beats_priority():
    blind = {"NEGOTIATOR_PRE_JOB_RANK": "", "NEGOTIATOR_POST_JOB_RANK": ""}
    pool = [claimed("bob"), claimed("bob", rank="1"), slot()]
    plan = cycle(
        pool, jobs("ann", 3), blind | {"PREEMPTION_REQUIREMENTS": "true"}, bob=standing(1e15)
    )
    assert [match.slot for match in plan.matches] == [2, 1, 0]


def test_preemption_requirements_must_be_a_boolean():
    assert not cycle([claimed("bob")], jobs("ann"), {"PREEMPTION_REQUIREMENTS": "1"}).matches


def test_a_promised_slot_leaves_the_cycle_and_counts_for_its_new_user():
    promise = {"PreemptingUser": "ann@x", "PreemptingConcurrencyLimits": "db"}
    pool = [claimed("bob", rank="1", **promise), slot(), slot()]
    queue = jobs("ann", 2) + jobs("cy", ConcurrencyLimits="db")
    plan = cycle(pool, queue, {"DB_LIMIT": "1"}, ann=standing(ceiling=2))
    assert [(match.job, match.slot) for match in plan.matches] == [(0, 1)]


def test_jobs_keep_their_order_across_shapes():
    queue = jobs("ann", 6, "ProcId != 1")
    for job in queue[::2]:
        job["RequestMemory"] = 256
    assert [match.job for match in cycle([slot()] * 4, queue).matches] == [0, 2, 3, 4]


def test_a_start_that_names_an_attribute_at_run_time_tells_jobs_apart():
    queue = jobs("ann", 3)
    queue[2]["Key1"] = True
    assert [it.job for it in cycle([slot('eval(strcat("Key", SlotID))')], queue).matches] == [2]


def test_jobs_that_differ_only_at_the_end_of_a_trail_of_attributes_are_told_apart():
    queue = jobs("ann", 3, "Wish", Y=False, Z=False)
    for job, name in zip(queue, "YZZ", strict=True):
        job["Wish"] = parse(name)
    queue[2]["Z"] = True
    assert [match.job for match in cycle([slot()], queue).matches] == [2]


@pytest.mark.parametrize("start", ['TARGET["Key"]', 'eval("eval(TARGET.Name)")'])
def test_a_start_that_reads_a_job_in_a_roundabout_way_tells_jobs_apart(start):
    queue = jobs("ann", 3, Name="Key")
    queue[2]["Key"] = True
    assert [match.job for match in cycle([slot(start)], queue).matches] == [2]


def test_a_partitionable_slot_gives_what_is_asked_rounded_up_until_something_runs_out():
    pool = [machine(8, MachineResources="Cpus Memory Swap Fpgas", Fpgas=2)]
    asked = {"RequestCpus": 0, "RequestMemory": parse("200.5 * 1"), "RequestFpgas": 1}
    plan = cycle(pool, jobs("ann", 3, **asked))
    assert [match.takes for match in plan.matches] == [{"Cpus": 1, "Memory": 201, "Fpgas": 1}] * 2
    assert shares(plan) == {"ann": 2}


def test_a_request_may_depend_on_what_is_left():
    plan = cycle([machine(16)], jobs("ann", 9, "true", RequestCpus=parse("TARGET.Cpus / 2")))
    assert [match.takes["Cpus"] for match in plan.matches] == [8, 4, 2, 1, 1]


def test_a_partitionable_slot_is_ranked_again_after_each_match():
    plan = cycle(
        [machine(3), machine(4), slot(Cpus=2)],
        jobs("ann", 6),
        {"NEGOTIATOR_PRE_JOB_RANK": "Cpus * 10 - Memory / 9999"},
    )
    assert [match.slot for match in plan.matches] == [1, 0, 1, 2, 0, 1]


def test_a_wide_machine_takes_more_jobs_than_one_ladder_has_rungs():
    assert shares(cycle([machine(200)], jobs("ann", 300))) == {"ann": 200}


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        (groups(a=0.9, b=0.9), {"a.ann": 6, "b.bob": 6}),
        (groups(a=4, b=0.5), {"a.ann": 4, "b.bob": 4}),
        (groups(a=2, b=0, c=10) | {"GROUP_ACCEPT_SURPLUS": "true"}, {"a.ann": 9, "b.bob": 3}),
        (groups(a=2, b=2) | {"GROUP_AUTOREGROUP_b": "true"}, {"a.ann": 2, "b.bob": 9}),
        (groups(a=9, b=9), {"a.ann": 9, "b.bob": 3}),
        (
            groups(a=9, b=9) | {"NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "false"},
            {"a.ann": 6, "b.bob": 6},
        ),
    ],
    ids=["scaled", "static-first", "no-quota-last", "regroup", "oversubscribed", "cut-to-fit"],
)
def test_groups_share_the_pool_by_their_settings(settings, wanted):
    assert shares(cycle([slot()] * 12, jobs("a.ann", 9) + jobs("b.bob", 9), settings)) == wanted


def test_rank_preemption_passes_a_quota_as_in_htcondor_unless_the_quota_is_nothing():
    slots = [claimed("a.ann", rank="10") for _ in range(8)]
    plan = cycle(slots, jobs("b.bob", 6) + jobs("c.cy", 2), groups(a=6, b=2, c=0))
    assert shares(plan) == {"b.bob": 6}


IN_GROUPS = groups(a=4, b=2.5) | {"GROUP_ACCEPT_SURPLUS_a": "true"}


# As HTCondor 23.9.6 gave them to PREEMPTION_REQUIREMENTS.
@pytest.mark.parametrize(
    ("settings", "user", "name", "value"),
    [
        (IN_GROUPS, "b.bob", "RemoteUserResourcesInUse", "8.0"),
        (IN_GROUPS, "b.bob", "RemoteGroup", '"a"'),
        (IN_GROUPS, "b.bob", "RemoteNegotiatingGroup", '"a"'),
        (IN_GROUPS, "b.bob", "RemoteGroupResourcesInUse", "8.0"),
        (IN_GROUPS, "b.bob", "RemoteGroupQuota", "4.0"),
        (IN_GROUPS, "b.bob", "SubmitterUserResourcesInUse", "0.0"),
        (IN_GROUPS, "b.bob", "SubmitterGroup", '"b"'),
        (IN_GROUPS, "b.bob", "SubmitterNegotiatingGroup", '"b"'),
        (IN_GROUPS, "b.bob", "SubmitterGroupResourcesInUse", "0.0"),
        (IN_GROUPS, "b.bob", "SubmitterGroupQuota", "2.5"),
        (IN_GROUPS, "dave", "SubmitterGroup", '"<none>"'),
        (IN_GROUPS, "dave", "SubmitterGroupQuota", "1.5"),
        ({}, "b.bob", "SubmitterGroup", "undefined"),
        ({}, "b.bob", "SubmitterNegotiatingGroup", '"<none>"'),
        ({}, "b.bob", "RemoteGroupQuota", "undefined"),
        ({}, "b.bob", "RemoteNegotiatingGroup", '"<none>"'),
    ],
)
@pytest.mark.parametrize("form", ["{}", 'eval("{}")'])
def test_preemption_can_read_the_usage_and_groups_of_both_users(settings, user, name, value, form):
    own, other = ("MY", "TARGET") if name.startswith("Remote") else ("TARGET", "MY")
    bare, scoped, foreign = (form.format(scope + name) for scope in ("", f"{own}.", f"{other}."))
    wanted = f"{bare} =?= {value} && {scoped} =?= {value} && {foreign} =?= undefined"
    slots = [claimed("a.ann") for _ in range(8)]
    plan = cycle(slots, jobs(user), settings | {"PREEMPTION_REQUIREMENTS": wanted})
    assert [match.preempts for match in plan.matches] == [Preemption.PRIORITY]


def test_a_slot_may_say_that_its_job_was_matched_outside_its_group():
    slots = [claimed("a.ann"), claimed("a.ann", RemoteNegotiatingGroup="<none>")]
    settings = groups(a=0, b=2) | {"PREEMPTION_REQUIREMENTS": 'RemoteNegotiatingGroup == "<none>"'}
    assert [match.slot for match in cycle(slots, jobs("b.bob", 2), settings).matches] == [1]


def test_a_priority_may_be_an_expression():
    queue = jobs("ann", JobPrio=1) + jobs("ann", JobPrio=parse("1 + 1"))
    assert [match.job for match in cycle([slot()], queue).matches] == [1]


def test_an_allocation_that_cannot_be_used_is_offered_again():
    queue = jobs("a.ann", 20) + jobs("b.bob", 20) + jobs("c.cy", 20, "false")
    settings = groups(a=4, b=2, c=6) | {"GROUP_ACCEPT_SURPLUS": "true"}
    assert shares(cycle([slot()] * 12, queue, settings)) == {"a.ann": 8, "b.bob": 4}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("PREEMPTION_RANK", "1 +"),
        ("NEGOTIATOR_CONSIDER_PREEMPTION", "perhaps"),
        ("GROUP_QUOTA_a", "-1"),
        ("GROUP_QUOTA_DYNAMIC_a", "50"),
        ("GROUP_NAMES", "a, b.c"),
        ("DB_LIMIT", "many"),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, text):
    with pytest.raises(SettingError) as refusal:
        Policy.from_settings({"GROUP_NAMES": "a", name: text})
    assert refusal.value.name == name
