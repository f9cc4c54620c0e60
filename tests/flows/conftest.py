import pytest
from processes import Relay, listed

from gramgap.flows.orchestration.own_server import own_server


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    with own_server(tmp_path_factory.mktemp("theirs"), scheduler=False) as server:
        listed(server.url, server.password, "flows")  # answers once it is up
        yield server


@pytest.fixture
def relay(theirs, monkeypatch):
    relay = Relay(theirs.url)
    monkeypatch.setenv("PREFECT_API_URL", relay.url)
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", theirs.password)
    yield relay
    relay.die()
