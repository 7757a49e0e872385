import re

from matchmaking.models import Pool
from matchmaking.models.policy import scopes_of
from tests.pages.reading import MAIN, as_user, error_beside, words
from tests.support.pool import set_policy, submit

POLICY = f"{MAIN}/policy/"


def apply(user, url=POLICY, **fields):
    based_on = Pool.objects.get().policy_number
    return as_user(user).post(url, {"based_on": based_on, **fields}, follow=True)


def start(machine=None):
    return scopes_of(Pool.objects.get()).macros(machine).lookup("START")


def value_of(response, name):
    return re.search(rf'name="{name}" value="(\w+)"', response.text)[1]


def test_everyone_reads_policy_but_only_admins_edit(admin, ann, pool):
    set_policy(admin, START="Cpus > 1")
    page = as_user(ann).get(POLICY)
    assert "START Cpus > 1 from the pool" in words(page)
    assert "<textarea" not in page.text
    assert apply(ann, START="false").status_code == 403
    assert start() == "Cpus > 1"


def test_an_edit_takes_effect_and_is_listed_with_its_difference(admin, pool):
    apply(admin, START="Cpus > 1")
    text = words(apply(admin, START="Cpus > 2", comment="Bigger only"))
    assert start() == "Cpus > 2"
    assert "Applied as revision 3." in text
    assert "Bigger only START = Cpus > 1 START = Cpus > 2 Revision 2" in text
    assert "Nothing was changed." in words(apply(admin, START="Cpus > 2"))


def test_a_machine_extends_the_pools_setting_and_inherits_it_when_emptied(admin, node):
    set_policy(admin, START="Cpus > 0")
    apply(admin, f"{POLICY}?machine=node1", START="$(START) && Memory > 1")
    assert (start(), start("node1")) == ("Cpus > 0", "Cpus > 0 && Memory > 1")
    apply(admin, f"{POLICY}?machine=node1", START="")
    assert start("node1") == "Cpus > 0"


def test_a_syntax_error_points_at_its_character_beside_the_field(admin, pool):
    response = apply(admin, START="false", RANK="Cpus + * 2")
    assert error_beside(response, "RANK")
    assert not error_beside(response, "START")
    assert "column 8: </span>Cpus + <mark>*</mark> 2" in response.text
    assert "Cpus + * 2</textarea>" in response.text
    assert start() == "true"


def test_an_edit_that_strands_jobs_names_them_and_needs_confirming(admin, ann, node):
    submit(ann, count=2)
    warning = apply(admin, START="false")
    assert "Left with no machine: 1.0 1.1" in words(warning)
    assert start() == "true"
    confirmed = value_of(warning, "confirmed")
    apply(admin, START="Cpus > 99", confirmed=confirmed)
    assert start() == "true", "a confirmation holds only for the text that was warned about"
    apply(admin, START="false", confirmed=confirmed)
    assert start() == "false"


def test_a_stale_edit_is_refused_with_its_text_kept_and_can_then_be_applied(admin, pool):
    set_policy(admin, START="Cpus > 1")
    refused = apply(admin, START="Cpus > 5", based_on=1)
    assert "admin changed these settings meanwhile" in words(refused)
    assert "Cpus &gt; 5</textarea>" in refused.text
    assert "In force: Cpus > 1" in words(refused)
    apply(admin, START="Cpus > 5", based_on=value_of(refused, "based_on"))
    assert start() == "Cpus > 5"
