from contextlib import closing

import pytest

from tests.agent.machine import Machine


@pytest.fixture
def machine():
    """Its agent is for the test to start."""
    with closing(Machine()) as machine:
        yield machine


@pytest.fixture(scope="module")
def busy():
    """One running agent for many tests' jobs."""
    with closing(Machine()) as machine:
        machine.start(env={"AGENT_SECRET": "private"})
        yield machine
        assert machine.agent.poll() is None, machine.log()
        assert (machine.state / "supervisors.log").read_text() == ""
