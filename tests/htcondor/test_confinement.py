"""The process in which HTCondor's library sends or receives a job's files."""

import subprocess
import sys

import pytest

from matchmaking.bridge.confinement import landlock_version

PROGRAM = """
import sys, time
from pathlib import Path
from matchmaking.bridge.confinement import download_confined, upload_confined
from matchmaking.bridge.errors import BridgeError
try:
    work, folder = lambda: exec(sys.argv[2]), Path(sys.argv[1])
    limits = () if "read_text" in sys.argv[2] else (1000, 5)
    print((download_confined if limits else upload_confined)(work, folder, *limits))
except BridgeError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("work", "outcome"),
    [
        ("Path('d').mkdir(); Path('d/a').write_text('abc')", "3"),
        ("Path('../outside').write_text('abc')", "Permission denied"),
        ("(folder.parent / 'outside').read_text()", "Permission denied"),
        ("Path('link').symlink_to('..')", "Permission denied"),
        ("Path('a').write_bytes(bytes(10**6))", "larger than 1,000 bytes"),
        ("[Path(n).write_bytes(bytes(600)) for n in 'ab']; time.sleep(600)", "larger than"),
        ("[Path(n).touch() for n in 'abcdef']", "more than 5 files"),
    ],
)
def test_it_keeps_to_its_folder_and_its_limits(tmp_path, work, outcome):
    if "denied" in outcome and not landlock_version():
        pytest.skip("this kernel has no Landlock")
    (folder := tmp_path / "own").mkdir()
    (tmp_path / "outside").touch()
    command = [sys.executable, "-c", PROGRAM, folder, work]
    assert outcome in subprocess.run(command, capture_output=True, text=True, check=True).stdout
