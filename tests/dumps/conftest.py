import pytest

from matchmaking.models import Import
from matchmaking.services.imports import import_start
from matchmaking.services.imports_run import imports_run
from tests.support.dumps import upload


@pytest.fixture
def run(admin):
    def run_import(*dumps, name=""):
        record = import_start(actor=admin, name=name, files=[upload(dump) for dump in dumps])
        imports_run()
        return Import.objects.get(pk=record.pk)

    return run_import
