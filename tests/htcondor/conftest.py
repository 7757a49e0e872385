import pytest

from matchmaking.services.mirror.connections import connection_change, connection_create
from matchmaking.services.mirror.owner_mappings import owner_map
from tests.support.htcondor import CondorPool, why_unavailable
from tests.support.mirrors import mirror_refresh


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
    busy = ("condor_status", "-constraint", 'State != "Unclaimed" || Draining', "-af", "Name")
    condor_daemons.wait_for(lambda: not condor_daemons.run(*busy), "the collector to catch up")


@pytest.fixture
def mirror(condor, admin, ann, bob, settings, tmp_path):
    """Connected and read once. No process keeps it up to date: call `mirror_refresh`."""
    settings.DATA_DIR = tmp_path
    pool = connection_create(
        actor=admin, name="campus", collector=condor.collector, token=condor.token
    )
    connection_change(actor=admin, pool=pool, allows_actions=True)
    for user, owner in ((ann, "alice"), (bob, "bob"), (admin, "carol")):
        owner_map(actor=admin, pool=pool, user=user, owner=owner)
    mirror_refresh(pool)
    return pool
