import shutil

import pytest

from matchmaking.models import Import
from matchmaking.models.imports import imports_folder
from matchmaking.services.imports.requests import import_start
from matchmaking.services.imports.run import imports_run
from tests.support.dumps import upload


@pytest.fixture
def run(admin):
    def run_import(*dumps, name=""):
        record = import_start(actor=admin, name=name, files=[upload(dump) for dump in dumps])
        imports_run()
        return Import.objects.get(pk=record.pk)

    return run_import


@pytest.fixture(autouse=True)
def _no_earlier_uploads():
    """Another test's import is rolled back, but not its files."""
    shutil.rmtree(imports_folder(), ignore_errors=True)
