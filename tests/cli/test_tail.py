"""`poolweb tail` reads one job."""

import pytest
from click.testing import CliRunner

from matchmaking.formats.job_records import JobOutput
from poolweb.cli.tail import tail
from poolweb.cli.transfers import TransferClient


@pytest.mark.parametrize(
    ("typed", "suggested"), [("12", "12.0"), ("12@east.example.org", "12.0@east.example.org")]
)
def test_a_batch_is_refused_with_the_name_of_its_first_job(monkeypatch, typed, suggested):
    batch = [JobOutput(proc_id=number, status=1) for number in range(2)]
    monkeypatch.setattr(TransferClient, "outputs", lambda *_: iter(batch))
    server = {"POOLWEB_URL": "http://127.0.0.1:1", "POOLWEB_TOKEN": "unused"}  # never asked
    result = CliRunner().invoke(tail, [typed], env=server)
    assert result.stderr == f"Error: Name one job, as in {suggested}.\n"
