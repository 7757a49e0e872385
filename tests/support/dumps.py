"""Sample dumps, sound and odd."""

import io
import json
from pathlib import Path

from django.core.files.uploadedfile import SimpleUploadedFile

from matchmaking.formats.ads.dump import read_dump

SAMPLES = Path(__file__).parents[1] / "conformance" / "cases" / "dumps"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
WHOLE_POOL = [
    SAMPLES / name
    for name in (
        "condor_status.long.txt",
        "condor_q.json",
        "condor_history.xml",
        "condor_userprio.long.txt",
    )
]

ODD_VALUES = [
    "text",
    "",
    "<b>\x1b[2J\0/../\ud800",
    -5,
    2**63 - 1,
    10**40,
    1e300,
    0.5,
    True,
    None,
    [1, "a"],
    {"a": 1},
    "/Expr(1 + 1)/",
    "/Expr(NoSuch + TARGET.Thing)/",
    '/Expr(real("NaN"))/',
]


def read(data, warnings=None):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return [
        ad for _, ad in read_dump(stream, "dump", ([] if warnings is None else warnings).append)
    ]


def sample_json(command):
    return json.loads((SAMPLES / f"condor_{command}.json").read_text())


def odd_ads():
    """Real slots and jobs, with all but what identifies them missing or given an odd value."""
    slot = next(ad for ad in sample_json("status") if ad["SlotType"] == "Dynamic")
    jobs = [*{ad["JobStatus"]: ad for ad in sample_json("q") + sample_json("history")}.values()]
    ads = []
    for number, value in enumerate([*ODD_VALUES, ...], 1):
        kept = {"MyType": "Machine", "Name": f"slot1@odd{number}", "State": "Claimed"}
        ads.append(_filled(slot, value) | kept | {"Cpus": "/Expr(1 + 1)/", "Memory": 512.0})
        for proc, job in enumerate(jobs):
            kept = {"MyType": "Job", "ClusterId": 100 + number, "ProcId": proc}
            ads.append(_filled(job, value) | kept | {"JobStatus": job["JobStatus"]})
    return ads


def _filled(ad, value):
    return {} if value is ... else dict.fromkeys(ad, value)


def upload(dump):
    """A path, a list of ads in JSON's terms, or bytes."""
    if isinstance(dump, list):
        dump = json.dumps(dump, indent=1).encode()
    return SimpleUploadedFile("dump", dump if isinstance(dump, bytes) else dump.read_bytes())
