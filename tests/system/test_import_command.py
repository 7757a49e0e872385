"""`poolweb import` and the listing commands, against real processes."""

import json

from tests.support.dumps import WHOLE_POOL, odd_ads, read
from tests.support.waiting import wait_for

LISTINGS = ("status", "q", "history", "userprio")


def test_an_import_can_be_listed_and_deleted(server):
    done = server.cli("import", *WHOLE_POOL, "--name", "campus")
    assert done.stdout == "campus\n"
    assert "1 machine, 8 slots, 11 queued jobs, 10 finished jobs, 3 users" in done.stderr
    for command, path in zip(LISTINGS[:3], WHOLE_POOL, strict=False):
        printed = read(server.cli(command, "--pool", "campus", "--json").stdout)
        dumped = read(path.read_bytes())
        assert len(printed) == len(dumped)
        assert all(ad in dumped for ad in printed)
    tables = {command: server.cli(command, "--pool", "campus").stdout for command in LISTINGS}
    assert "0+00:13:34" in tables["status"], "counted up to the time of the dump"
    assert "11 jobs; 0 completed, 0 removed, 2 idle, 5 running, 4 held" in tables["q"]
    assert "2270.23" in tables["userprio"]
    assert "read-only" in server.cli("rm", "3", "--pool", "campus", check=False).stderr

    assert server.api("DELETE", "pools/campus").status_code == 204
    assert [pool["name"] for pool in server.api("GET", "pools").json()["items"]] == ["main"]


def test_odd_ads_are_listed_and_a_table_is_refused(up_server):
    (up_server.work / "odd").write_text(json.dumps(odd_ads()))
    up_server.cli("import", "odd")
    for command in LISTINGS:
        assert "\x1b" not in up_server.cli(command, "--pool", "snapshot").stdout

    (up_server.work / "q.txt").write_text("\nOWNER BATCH_NAME SUBMITTED\n")
    refused = up_server.cli("import", "odd", "q.txt", check=False)
    assert refused.returncode == 1
    assert refused.stderr.splitlines()[-1].startswith("q.txt:2: This is a table")
    wait_for(lambda: not list((up_server.data / "imports").iterdir()), "the files to go")
