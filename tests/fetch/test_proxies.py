import os
import subprocess
import sys

import pytest

from artbench import ArtbenchError
from artbench.fetch.http import Download, download_all
from artbench_zoo.downloads import hub_weights


@pytest.fixture
def download(server, tmp_path):
    server.files["/file"] = b"content"
    return Download(url=f"{server.url}/file", target=tmp_path / "file", size=7)


def test_a_download_goes_through_a_socks_proxy(server, socks_proxy, download):
    proxy = socks_proxy(server)
    download_all([download])
    assert (download.target.read_bytes(), proxy.connections) == (b"content", 1)


def test_a_kind_of_proxy_that_is_not_supported_is_named(download, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", download.url.replace("http", "socks4"))
    with pytest.raises(ArtbenchError, match=r"socks4.*socks5"):
        download_all([download])


def test_hub_data_goes_through_a_socks_proxy(server, socks_proxy, hub_cache):
    server.commit("art/set", {"a.jpg": b"content"})
    proxy = socks_proxy(server)
    code = "from artbench.fetch.hub import open_hub; print(open_hub('art/set').open('a.jpg').read())"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | server.environment(hub_cache))
    assert (printed.strip(), proxy.connections) == (b"b'content'", len(server.log))


def test_hub_weights_go_through_a_socks_proxy(file_server, socks_proxy, request):
    from huggingface_hub import close_session

    file = file_server.root / "me" / "net" / "model.safetensors"
    file.parent.mkdir(parents=True)
    file.write_bytes(b"weights")
    proxy = socks_proxy(file_server)
    close_session()  # which read the proxies when it was made
    request.addfinalizer(close_session)
    weights = hub_weights("me/net", licence="MIT", trained_on=None)
    assert weights.fetch().read_bytes() == b"weights"
    assert proxy.connections > 0
