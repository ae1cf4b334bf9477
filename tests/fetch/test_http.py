import hashlib
import random
import re
import socket
from dataclasses import replace

import pytest

from artbench import ArtbenchError
from artbench.fetch.figshare import Article
from artbench.fetch.http import Checksum, Download, download_all
from artbench.fetch.retries import httpx

CONTENT = random.Random(0).randbytes(400_000)


@pytest.fixture
def download(server, tmp_path):
    server.files["/file"] = CONTENT
    checksum = Checksum("md5", hashlib.md5(CONTENT).hexdigest())
    return Download(url=f"{server.url}/file", target=tmp_path / "new" / "file", size=len(CONTENT), checksum=checksum)


def test_a_finished_download_needs_no_network(server, download, capsys):
    download_all([download], "Research only")
    download_all([download], "Research only")
    assert download.target.read_bytes() == CONTENT
    assert len(server.log) == 1
    assert capsys.readouterr().err.count("Downloading 0.4 MB. Terms of use: Research only") == 1


def test_a_cut_download_carries_on_as_long_as_it_gains(server, download):
    server.faults["/file"] = ["cut", 503, "cut", 429, "cut", "hang up", "cut"]
    download_all([download])
    assert download.target.read_bytes() == CONTENT
    assert server.requests_for("/file")[-1] == "bytes=375000-"


def test_the_next_command_carries_on(server, download):
    server.faults["/file"] = ["cut", 404]
    with pytest.raises(ArtbenchError, match="HTTP 404"):
        download_all([download])
    assert not download.target.exists()
    assert download.missing_bytes == 200_000
    download_all([download])
    assert download.target.read_bytes() == CONTENT
    assert server.requests_for("/file") == [None, "bytes=200000-", "bytes=200000-"]


def test_a_second_writer_of_the_same_download_damages_nothing(server, download, monkeypatch):
    """As when a process that was suspended has lost its lock."""
    download.target.parent.mkdir()
    download.beside("partial").write_bytes(CONTENT[:1000])
    blocks = httpx.Response.iter_bytes

    def overtaken(response):
        download.beside("partial").write_bytes(CONTENT[:5000])
        return blocks(response)

    monkeypatch.setattr(httpx.Response, "iter_bytes", overtaken)
    download_all([download])
    assert download.target.read_bytes() == CONTENT


def test_a_host_may_ignore_the_range(server, download):
    server.faults["/file"] = ["cut", "whole"]
    download_all([download])
    assert download.target.read_bytes() == CONTENT


def test_an_interruption_after_the_last_byte(download):
    download.target.parent.mkdir()
    download.beside("partial").write_bytes(CONTENT)
    download_all([download])
    assert download.target.read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("fault", "message"),
    [("flip", "arrived damaged"), (429, "limiting requests"), (503, "HTTP 503"), ("hang up", "Cannot reach")],
)
def test_each_failure_has_its_message_and_leaves_no_file(server, download, fault, message):
    server.faults["/file"] = [fault] * 99
    with pytest.raises(ArtbenchError, match=message):
        download_all([download])
    assert not download.target.exists()
    server.faults.clear()
    download_all([download])
    assert download.target.read_bytes() == CONTENT


PAGE = b"<html>Checking your browser</html>"
BAD_ANSWERS = {
    "empty 202": (202, b"", {}),
    "204": (204, b"", {}),
    "empty 200": (200, b"", {}),
    "web page": (200, PAGE * 20_000, {"Content-Type": "text/html; charset=utf-8"}),
    "web page without a type": (200, PAGE, {}),
    "later part": (206, CONTENT[390_000:], {"Content-Range": "bytes 390000-399999/400000"}),
    "unnamed part": (206, CONTENT[:100], {}),
}


def arrive(download, size):
    download.target.parent.mkdir()
    download.beside("partial").write_bytes(CONTENT[:size])


@pytest.mark.parametrize("arrived", [0, 380_000])
@pytest.mark.parametrize("answer", BAD_ANSWERS.values(), ids=BAD_ANSWERS)
def test_an_answer_that_is_not_the_file_costs_nothing(server, download, pauses, capsys, answer, arrived):
    arrive(download, arrived)
    server.faults["/file"] = [answer] * 12
    with pytest.raises(ArtbenchError, match=r"answered with .*is kept.*--data"):
        download_all([download])
    assert download.beside("partial").read_bytes() == CONTENT[:arrived]
    assert sum(pauses) == 300
    assert "Retry 10 of 10 in 60 s" in capsys.readouterr().err
    download_all([download])
    assert (download.target.read_bytes(), server.sent) == (CONTENT, len(CONTENT) - arrived)


@pytest.mark.parametrize(
    "answer",
    [
        (206, CONTENT[1000:], {"Content-Range": "bytes 1000-399999/400000"}),
        (206, CONTENT[200_000:300_000], {"Content-Range": "bytes 200000-299999/400000"}),
        (416, b"", {}),
    ],
    ids=["starts earlier", "ends earlier", "416 too soon"],
)
def test_another_part_than_was_asked_for(server, download, answer):
    arrive(download, 200_000)
    server.faults["/file"] = [answer]
    download_all([download])
    assert download.target.read_bytes() == CONTENT


def test_a_host_that_ignores_the_range_and_breaks_off_costs_nothing(server, download):
    arrive(download, 380_000)
    server.faults["/file"] = [(200, CONTENT[:1000], {"Content-Length": len(CONTENT)}), 404]
    with pytest.raises(ArtbenchError, match="HTTP 404"):
        download_all([download])
    assert download.missing_bytes == 20_000


@pytest.mark.parametrize(
    ("faults", "seconds"),
    [([404], 0), ([403], 0), (["hang up"] * 99, 3), (["cut", *["hang up"] * 99], 300), ([503] * 99, 300)],
)
def test_only_a_host_that_may_recover_is_waited_for(server, download, pauses, faults, seconds):
    server.faults["/file"] = list(faults)
    with pytest.raises(ArtbenchError, match="--data"):
        download_all([download])
    assert sum(pauses) == seconds


def test_a_machine_that_is_offline_does_not_wait(download, pauses):
    with socket.socket() as closed, pytest.raises(ArtbenchError, match="Cannot reach"):
        closed.bind(("127.0.0.1", 0))
        download_all([replace(download, url=f"http://127.0.0.1:{closed.getsockname()[1]}/file")])
    assert sum(pauses) == 3


def test_a_host_may_ask_for_a_longer_pause(server, download, pauses, capsys):
    server.faults["/file"] = [(429, b"", {"Retry-After": seconds}) for seconds in (20, 9999, 0)]
    download_all([download])
    assert pauses == [20, 60, 4]
    assert "Retry 1 of 10 in 20 s" in capsys.readouterr().err


@pytest.mark.parametrize("answer", ["empty 202", "web page"])
def test_figshares_listing_is_waited_for(server, answer):
    article, name = Article(server.figshare_article({"a.tar": CONTENT})), re.compile("a.tar")
    server.faults["/articles/"] = [BAD_ANSWERS[answer]] * 15
    with pytest.raises(ArtbenchError, match=r"in place of the file.*--data"):
        article.fetch(name, "")
    assert article.fetch(name, "").read_bytes() == CONTENT


def test_a_file_that_was_damaged_in_the_cache_is_fetched_again(download):
    download_all([download])
    download.target.write_bytes(CONTENT[:-1])
    download_all([download])
    assert download.target.read_bytes() == CONTENT


def test_the_disk_is_checked_before_the_first_request(server, download):
    with pytest.raises(ArtbenchError, match="is free"):
        download_all([download, replace(download, target=download.beside("huge"), size=10**18)])
    assert server.log == []
