import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest

from artbench.fetch import http
from fetch.client import QUICK_PAUSES, call, start
from fetch.servers import Server


@pytest.fixture(scope="session")
def _server():
    with Server() as server:
        yield server


@pytest.fixture
def server(_server, monkeypatch):
    monkeypatch.setattr(http, "RETRY_PAUSES", QUICK_PAUSES)
    _server.reset()
    return _server


@pytest.fixture(scope="session")
def _client(_server, tmp_path_factory):
    settings = _server.environment(tmp_path_factory.mktemp("hub-home"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start, (settings,)) as process:
        yield process


@pytest.fixture
def hub_cache(tmp_path):
    return tmp_path / "hub-home" / "hub"


@pytest.fixture
def with_hub(server, _client, home, hub_cache):
    """Calls a function in a process whose Hub is `server`: the client reads HF_ENDPOINT once, on import."""

    def in_client(function, *arguments, **options):
        return _client.submit(call, home, hub_cache, function, arguments, options).result()

    return in_client


@pytest.fixture
def hub_environment(server, hub_cache):
    return os.environ | server.environment(hub_cache.parent)
