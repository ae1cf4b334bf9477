import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest

from artbench.fetch import retries
from fetch.client import call, start
from fetch.servers import Server, SocksProxy


@pytest.fixture(scope="session")
def _server():
    with Server() as server:
        yield server


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that retries would have waited."""
    pauses = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=pauses.append))
    return pauses


@pytest.fixture
def socks_proxy(monkeypatch):
    """Starts a proxy to one loopback server, and makes it the only one in the environment."""

    def start(server):
        proxies.append(proxy := SocksProxy(server))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{proxy.server_address[1]}")
        return proxy

    proxies = []
    yield start
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()


@pytest.fixture
def server(_server, pauses):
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
