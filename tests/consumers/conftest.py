import os
import uuid
from contextlib import ExitStack, closing

import pytest

from consumers.kafka import CLIENTS, Properties, connect
from tests.broker import NoBrokerError, start_cluster
from tests.support.scene import Scene


def started(stack, **options):
    try:
        return stack.enter_context(start_cluster(**options))
    except NoBrokerError as missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def cluster():
    """One broker for all the tests of this process. They keep apart by topic and group names."""
    with ExitStack() as stack:
        yield started(stack)


@pytest.fixture(params=CLIENTS)
def client_name(request):
    return request.param


@pytest.fixture
def client(cluster, client_name):
    return connect(Properties(cluster.address, {"session.timeout.ms": "6000"}), client_name)


@pytest.fixture
def name():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture
def opened():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda handle: stack.enter_context(closing(handle))


@pytest.fixture
def scene(cluster, client_name, name, tmp_path):
    with Scene(cluster.address, client_name, name, tmp_path) as made:
        yield made
