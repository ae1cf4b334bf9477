import random
from pathlib import Path
from unittest.mock import patch

import pytest

from artbench import ArtbenchError, clear_cache
from artbench.base import digests, memos
from artbench.fetch.hub import open_hub
from fetch.client import download, fetch

NAME, CONTENT = "data/a.parquet", random.Random(0).randbytes(50_000)


@pytest.fixture
def cached(server, with_hub):
    """A file that the user downloaded without artbench."""
    server.commit("art/set", {NAME: CONTENT})
    file = Path(with_hub(download, "art/set", NAME))
    server.sent = 0
    return file


@pytest.mark.parametrize("damage", [CONTENT[:-1], CONTENT[::-1], b""], ids=["cut", "same size", "empty"])
@pytest.mark.parametrize("later_commit", [False, True])
def test_a_damaged_file_is_fetched_again(server, with_hub, cached, damage, later_commit):
    if later_commit:
        server.commit("art/set", {NAME: CONTENT, "README.md": b""})
    cached.write_bytes(damage)
    assert with_hub(fetch, "art/set", NAME) == cached.read_bytes() == CONTENT
    assert server.sent == len(CONTENT)


def test_a_file_that_arrives_damaged_does_not_stay_in_the_cache(server, with_hub, hub_cache):
    server.commit("art/set", {NAME: CONTENT})
    server.faults["/storage/"] = ["flip"] * 2
    with pytest.raises(ArtbenchError, match="arrived damaged"):
        with_hub(fetch, "art/set", NAME)
    assert not [*hub_cache.glob("*/blobs/*"), *hub_cache.rglob("*.parquet")]


def times_hashed_in_three_fetches():
    with (
        patch.object(digests, "SETTLING_NANOSECONDS", 0),
        patch.object(memos, "content_digest", wraps=digests.content_digest) as hashing,
    ):
        for _ in range(3):
            fetch("art/set", NAME)
    return hashing.call_count


def test_a_file_is_hashed_once(server, with_hub, cached):
    assert (with_hub(times_hashed_in_three_fetches), server.sent) == (1, 0)


def test_clearing_downloads_leaves_the_users_cache(server, with_hub, cached):
    with_hub(fetch, "art/set", NAME)
    with_hub(clear_cache, downloads=True)
    assert with_hub(fetch, "art/set", NAME) == cached.read_bytes() == CONTENT
    assert server.sent == 0


def test_a_cache_that_cannot_be_written_is_named(server, with_hub, hub_cache):
    server.commit("art/set", {NAME: CONTENT})
    hub_cache.parent.mkdir()
    hub_cache.touch()
    with pytest.raises(ArtbenchError, match=r"Cannot write to the Hugging Face cache.*HF_HOME"):
        with_hub(fetch, "art/set", NAME)


def test_the_disk_is_checked_first(server, with_hub):
    commit = server.commit("art/set", {NAME: CONTENT})
    server.repos["art/set"].trees[commit][0]["size"] = 10**18
    with pytest.raises(ArtbenchError, match=r"is free.*HF_HOME"):
        with_hub(fetch, "art/set", NAME)
    assert server.requests_for(NAME) == []


def test_names_that_would_leave_the_cache_are_not_listed(server, with_hub):
    server.commit("art/set", dict.fromkeys(["a..b.jpg", "../b.jpg", "a/../../b.jpg", "/b.jpg"], b""))
    assert list(with_hub(open_hub, "art/set").files) == ["a..b.jpg"]
