import subprocess
import sys
from collections.abc import Sequence


class PytestRunner:
    """Hands `manage.py test` to pytest, in a process that has not loaded the real settings."""

    def __init__(self, **options: object) -> None:
        pass

    def run_tests(self, labels: Sequence[str], **options: object) -> int:
        return subprocess.call([sys.executable, "-m", "pytest", "--ds=tests.settings", *labels])
