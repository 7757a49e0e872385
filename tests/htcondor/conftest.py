import pytest

from tests.support.htcondor import CondorPool, why_unavailable


@pytest.fixture(scope="session")
def condor_daemons():
    if reason := why_unavailable():
        pytest.skip(reason)
    pool = CondorPool()
    try:
        pool.start()
        yield pool
    finally:
        pool.stop()


@pytest.fixture
def condor(condor_daemons):
    """Its queues are emptied afterwards. A test undoes its other changes itself."""
    yield condor_daemons
    condor_daemons.clear_queues()
