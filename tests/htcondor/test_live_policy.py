"""Editing START and RANK on real startds."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from matchmaking.engine.settings.scopes import WHOLE_POOL
from matchmaking.models.policy import scopes_of
from matchmaking.services.accounts.users import token_create
from matchmaking.services.errors import ConflictError, InvalidError
from matchmaking.services.machines.groups import GroupDefinition, group_change
from matchmaking.services.mirror import rollout
from matchmaking.services.mirror.connections import connection_change
from matchmaking.services.mirror.negotiator_config import negotiator_config_read
from matchmaking.services.mirror.rollout import policy_roll_out
from matchmaking.services.policy.edits import policy_apply, policy_preview
from matchmaking.services.policy.history import policy_restore
from matchmaking.services.policy.lint import policy_lint
from tests.pages.reading import as_user, words
from tests.support.htcondor import HOSTS, NODES
from tests.support.mirrors import mirror_refresh

NODE1, NODE2 = HOSTS
OWN = 'TARGET.Owner == "alice" || TARGET.Owner == "bob"'
NO_BOB = 'TARGET.Owner =!= "bob"'


class Workbench:
    def __init__(self, condor, pool, admin, monkeypatch):
        self.condor, self.pool, self.admin, self.monkeypatch = condor, pool, admin, monkeypatch
        folders = os.environ["PATH"].split(os.pathsep)
        self.path = [it for it in folders if not Path(it, "condor_config_val").exists()]
        self.have_tool(False)

    def have_tool(self, has):
        self.monkeypatch.setenv("PATH", os.pathsep.join([str(self.condor.tools)] * has + self.path))
        assert bool(shutil.which("condor_config_val")) == has

    def apply(self, changes, **scope):
        made = policy_apply(
            actor=self.admin, pool=self.pool, changes=changes, confirmed=True, **scope
        )
        policy_roll_out(pool=self.pool)
        return made

    def preview(self, changes, **scope):
        return policy_preview(actor=self.admin, pool=self.pool, changes=changes, **scope)

    def results(self):
        return list(self.pool.startds.values_list("result", flat=True))

    def real(self, name):
        """As HTCondor's own tool reads it from each startd."""
        ask = ("condor_config_val", "-startd", name)
        return [self.condor.run(*ask, node=node, check=False).strip() for node in NODES]

    def follow_until(self, condition, what):
        """What the mirror's process does."""

        def followed():
            if condition():
                return True
            mirror_refresh(self.pool)
            policy_roll_out(pool=self.pool)
            return condition()

        self.condor.wait_for(followed, what)

    @contextmanager
    def configured(self, lines, node, seen):
        with self.condor.configured(lines, node):
            row = self.pool.startds.filter(name__startswith=node)

            def is_seen():
                row.update(due_at=self.pool.created_at)  # A stamp counts only whole seconds.
                policy_roll_out(pool=self.pool)
                return seen(row.get())

            self.condor.wait_for(is_seen, f"{node}'s new config")
            yield

    def undo_all(self):
        self.have_tool(True)
        connection_change(actor=self.admin, pool=self.pool, allows_actions=True)
        self.pool.refresh_from_db()
        scopes = scopes_of(self.pool)
        for scope in (WHOLE_POOL, *scopes.narrower()):
            changes = dict.fromkeys(scopes.own(scope))
            policy_apply(
                actor=self.admin, pool=self.pool, changes=changes, confirmed=True, **scope.keywords
            )
        self.follow_until(lambda: self.results() == ["own", "own"], "their own configuration")


@pytest.fixture
def bench(condor, mirror, admin, monkeypatch):
    mirror.refresh_from_db()
    bench = Workbench(condor, mirror, admin, monkeypatch)
    policy_roll_out(pool=mirror)
    yield bench
    bench.undo_all()


def test_edits_extend_each_machines_own_value_as_previewed_and_give_it_back(bench, condor, admin):
    pool, client = bench.pool, as_user(admin)
    with bench.configured(f"START = {OWN}", "node2", lambda row: row.own["START"] == OWN):
        only_dave = {"START": '$(START) && TARGET.Owner == "dave"'}
        linted = policy_lint(actor=admin, pool=pool, changes=only_dave, machine=NODE2)
        assert [each.code for each in linted["START"]] == ["never-true"]
        pool.machines.filter(name=NODE1).delete()  # It joins after the edit.
        first = bench.apply({"START": "false"})
        assert bench.real("START") == ["True", "false"]
        mirror_refresh(pool)
        policy_roll_out(pool=pool)
        assert bench.real("START") == ["false", "false"]
        assert bench.results() == ["until-restart"] * 2

        on_node2 = f'requirements = Machine == "{NODE2}"'
        alices, *_ = [condor.submit(on_node2, user=user) for user in ("alice", "bob", "dave")]
        mirror_refresh(pool)
        edit = {"START": f"$(START) &&\n{NO_BOB}", "RANK": "$(RANK) + 1"}
        assert bench.preview(edit, machine=NODE2).starting == []
        # The pool's `false` hides node2's own START, which keeps dave out.
        assert bench.preview(edit).starting == [f"{alices}.0"]
        condor.run("condor_rm", "-all")

        bench.apply(edit)
        lab = GroupDefinition(machines=[NODE2])
        group_change(actor=admin, pool=pool, name="lab", definition=lab)
        bench.apply({"START": r'$(START) && Cmd =!= "a\b#"'}, group="lab")
        bench.apply({"RANK": "5"}, machine=NODE1, slot=2)
        assert bench.real("START") == [
            f"(True) && {NO_BOB}",
            rf'(({OWN}) && {NO_BOB}) && Cmd =!= "a\b#"',
        ]
        assert bench.real("RANK") == ["MY.SlotID == 2 ? (5) : ((0) + 1)", "(0) + 1"]
        page = words(client.get("/pools/campus/policy/"))
        assert "Applied until restart: 2" in page
        assert "from group lab, extending the pool, extending its own configuration" in page
        assert f"without poolweb: {OWN}" in page

        bench.apply({"START": None}, group="lab")
        bench.apply({"RANK": None}, machine=NODE1, slot=2)
        policy_restore(actor=admin, pool=pool, number=first.number, before=True, confirmed=True)
        policy_roll_out(pool=pool)
        assert bench.real("START") == ["True", OWN]
        assert bench.results() == ["own", "own"]
        condor.wait_for(lambda: {it["Rank"] for it in condor.slots()} == {0}, "the old ranks")


def test_a_lasting_value_survives_a_restart_and_the_other_is_set_again(bench, condor):
    edit, wanted = {"START": f"$(START) && {NO_BOB}"}, f"(True) && {NO_BOB}"
    bench.apply({"START": "$(START) && Cpus > 0"})
    bench.have_tool(True)
    bench.apply(edit, machine=NODE1)
    bench.have_tool(False)
    bench.apply({"START": None})
    assert bench.results() == ["refused", "own"]
    assert "only condor_config_val" in bench.pool.startds.first().detail
    bench.apply(edit, machine=NODE2)
    bench.have_tool(True)
    bench.pool.startds.filter(name=NODE1).update(due_at=bench.pool.created_at)
    policy_roll_out(pool=bench.pool)
    bench.have_tool(False)
    assert bench.results() == ["lasting", "until-restart"]
    assert bench.real("START") == [wanted, wanted]

    bench.pool.machines.filter(name=NODE1).delete()
    policy_roll_out(pool=bench.pool)
    assert bench.results()[0] == "away"
    for node in NODES:
        condor.daemon("startd", node).kill()
    condor.wait_for(lambda: bench.real("START") == [wanted, "True"], "the startds' return")
    bench.follow_until(lambda: bench.real("START") == [wanted, wanted], "the edit's return")
    assert bench.pool.startds.last().detail == rollout.SET_AGAIN
    bench.follow_until(lambda: bench.results()[0] == "lasting", "node1's return")


def test_a_machine_that_refuses_or_is_frozen_says_why_and_holds_up_no_other(
    bench, condor, monkeypatch
):
    def result():
        return bench.pool.startds.values_list("result", "detail").get(name=NODE2)

    only_rank = "STARTD.SETTABLE_ATTRS_ADMINISTRATOR = RANK"
    with bench.configured(only_rank, "node2", lambda row: row.obstacles["START"]):
        needed = "It needs STARTD.SETTABLE_ATTRS_ADMINISTRATOR = START, RANK, then condor_reconfig."
        assert any(needed in each for each in bench.preview({"START": "false"}).warnings)
        bench.apply({"START": "false"})
        assert result() == ("refused", needed)
        assert bench.real("START") == ["false", "True"]
        bench.apply({"START": None})

    strangers = "ALLOW_ADMINISTRATOR = condor@*\nSTART = Cpus > 0"
    with bench.configured(strangers, "node2", lambda row: row.own["START"] == "Cpus > 0"):
        bench.apply({"START": "false"}, machine=NODE2)
        needed = "ALLOW_ADMINISTRATOR = $(ALLOW_ADMINISTRATOR) poolweb@example.org"
        assert result() == ("refused", f"It needs {needed}, then condor_reconfig.")
        bench.apply({"START": None}, machine=NODE2)

    # The comment would swallow our closing bracket.
    commented = "START = true // always"
    with bench.configured(commented, "node2", lambda row: "always" in row.own["START"]):
        bench.apply({"START": f"$(START) && {NO_BOB}"})
        assert result() == ("refused", "Not sent: HTCondor cannot parse START as it is there.")
        assert bench.real("START") == [f"(True) && {NO_BOB}", "true // always"]

    with condor.frozen("startd", "node2"), monkeypatch.context() as patch:
        patch.setattr(rollout, "READ_SECONDS", 3)
        bench.apply({"START": "Cpus > 0"})
        assert result() == ("unreachable", "Cannot reach its startd: No answer within 3 seconds.")
        bench.follow_until(lambda: bench.results()[0] == "until-restart", "the other machine")


def test_a_read_only_connection_gets_the_snippet_and_the_negotiators_settings(bench, condor, admin):
    pool, client = bench.pool, as_user(admin)
    negotiator_config_read(pool=pool)
    assert pool.negotiator_config.error == ""
    assert scopes_of(pool).given["PREEMPTION_REQUIREMENTS"] == "False"
    for changes in ({"PREEMPT": "true"}, {"START": "Sockets > 1"}):
        with pytest.raises(InvalidError, match=r"only START and RANK|exists only in pools"):
            bench.apply(changes)
    question = {"kind": "setting", "texts": {"START": 'Owner == "$ENV(USER)"'}}
    found = client.post("/pools/campus/editor/check/", question, "application/json").json()
    assert "would expand $ENV(USER)" in found["findings"]["START"][0]["message"]

    policy_apply(actor=admin, pool=pool, changes={"RANK": "1"})
    connection_change(actor=admin, pool=pool, allows_actions=False)
    pool.refresh_from_db()
    policy_roll_out(pool=pool)
    headers = {"Authorization": f"Bearer {token_create(user=admin, name='test')}"}
    listed = client.get("/api/pools/campus/policy/machines?limit=1", headers=headers).json()
    assert (listed["counts"], listed["next"]) == ({"pending": 2}, NODE1)
    assert [each["text"] for each in listed["items"][0]["values"]] == ["True", "0"]

    typed = {"START": "$(START) && Cpus > 0", "RANK": "1", "based_on": pool.policy_number}
    review = words(client.post("/pools/campus/policy/", typed))
    assert "condor_reconfig. START = ($(START)) && Cpus > 0 RANK = 1" in review
    with pytest.raises(ConflictError, match="read-only"):
        bench.apply({"START": "false"})
