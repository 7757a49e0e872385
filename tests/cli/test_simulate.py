import json

from click.testing import CliRunner

from matchmaking.classad import unparse
from poolweb.cli.main import main
from tests.support.dumps import WHOLE_POOL, read


def long_form(path):
    ads = read(path.read_bytes())
    return "\n".join(
        "".join(f"{name} = {unparse(ad[name], old_syntax=True)}\n" for name in ad) for ad in ads
    )


def test_a_folder_is_simulated_with_no_server(tmp_path):
    slots, queue, history = map(long_form, WHOLE_POOL[:3])
    (tmp_path / "slots.ads").write_text(slots)
    (tmp_path / "jobs.ads").write_text(f"{queue}\n\n{history}")

    def simulate(*options):
        return CliRunner().invoke(main, ["simulate", str(tmp_path), "--hours=1", *options])

    result = json.loads(simulate("--set", "PREEMPT = true", "--json").stdout)
    assert result["present"]["evicted"] == 0 < result["proposed"]["evicted"]
    assert result["headline"] in simulate("--set", "PREEMPT = true").stdout
    assert "PREEMPT: " in simulate("--set", "PREEMPT = (").stderr
    assert "No job was queued then" in simulate("--set", "RANK=1", "--since=1999-01-01").stderr
