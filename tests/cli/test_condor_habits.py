"""What someone who knows condor_q, condor_status and condor_config_val would type."""

import pytest
from click.testing import CliRunner

from matchmaking.classad import parse_ad
from poolweb.cli.condor_options import with_two_dashes
from poolweb.cli.listings import q
from poolweb.cli.main import main


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("-hold -constraint x -l", "--hold --constraint x -l"),
        ("-constraint -rank -json", "--constraint -rank --json"),
        ("-pool -global -nobatch", "--pool -global --nobatch"),
        ("-- -hold", "-- -hold"),
    ],
)
def test_an_option_may_have_one_dash_and_values_stay_as_typed(typed, read):
    assert with_two_dashes("q", q, typed.split()) == read.split()


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("q -better-analyze 2.0", "`poolweb why JOB`"),
        ("submit -batch-name x job.sub", "batch_name=NAME"),
        ("qedit 3 RequestMemory 4096", "NAME=EXPR, such as"),
    ],
)
def test_a_form_with_no_namesake_says_what_to_use(typed, advice):
    server = {"POOLWEB_URL": "http://127.0.0.1:1", "POOLWEB_TOKEN": "never sent"}
    done = CliRunner().invoke(main, typed.split(), env=server)

    assert done.exit_code == 2
    assert advice in done.stderr


def test_the_queue_the_slots_and_the_settings(up_server):
    cli = up_server.cli
    (up_server.work / "job.sub").write_text(
        "executable = /bin/true\nrequirements = Memory < 0\nhold = true\nqueue\nhold = false\nqueue"
    )
    cli("submit", "job.sub")

    assert cli("q", "-hold", "-af", "ClusterId", "ProcId").stdout == "1 0\n"
    assert parse_ad(cli("q", "1.1", "-long").stdout)["JobStatus"] == 1
    assert cli("why", "1").stdout.startswith("Job 1.1 is idle.")
    assert "There is no submission 7" in cli("why", "7", check=False).stderr

    assert cli("status", "slot1@", "-af", "SlotID").stdout == "1\n"
    assert cli("status", "no-such-machine", "-l").stdout == ""

    shown = cli("policy", "show", "PRIORITY_HALFLIFE", "reservation_delay").stdout
    assert shown.splitlines() == [
        "# From the default",
        "PRIORITY_HALFLIFE = 86400",
        "# From the whole pool",
        "reservation_delay = 600",
    ]
    assert "STRAT is not defined" in cli("policy", "show", "STRAT", check=False).stderr
