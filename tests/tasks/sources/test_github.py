"""The tasks whose data is a GitHub repository."""

import io
import shutil
import zipfile

import pytest

from artbench import ArtbenchError, prepare_task, show_task
from artbench.base.digests import content_digest, digest_of
from artbench.tasks.loading import list_task, listed_table
from artbench.tasks.lookup import open_task
from artbench.tasks.sources import list_samples
from tasks.sources.standins import picture, task_file


@pytest.fixture
def usda(server, tmp_path):
    """A small catalogue, behind an address like GitHub's. Returns its task file and a way to pack it."""
    catalogue = (",authors\n" + "".join(f'0,"{"AB"[row % 2]}\n"\n' for row in range(20))).encode()
    files = {"usda_pomological_watercolors.csv": catalogue} | {f"images/image-{n}.jpg": picture(n) for n in range(20)}

    def pack(changes):
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as packed:
            for name, content in (files | changes).items():
                packed.writestr(f"repo-abc/data/{name}", content)
        server.files["/usda.zip"] = archive.getvalue()

    source = {
        "url": f"{server.url}/usda.zip",
        "catalogue_sha256": content_digest(catalogue),
        "contents_digest": digest_of({name.split("/")[-1]: content_digest(data) for name, data in files.items()}),
    }
    return task_file(tmp_path / "usda.toml", "usda-artist", source, pins={"classes": {"A": 10, "B": 10}}), pack


def test_usda_is_downloaded_once_and_never_unpacked(server, usda, tmp_path):
    task, pack = usda
    pack({"../../../../../../escaped.jpg": b"x", "images/../../../escaped.jpg": b"x"})
    assert show_task(task).download_bytes == 38_000_000
    assert server.log == []
    assert prepare_task(task).images_digest == prepare_task(task).images_digest
    assert len(server.log) == 1
    assert show_task(task).download_bytes == 0
    assert not list(tmp_path.rglob("escaped.jpg"))


def test_usda_with_a_changed_image_is_refused(usda):
    task, pack = usda
    pack({"images/image-3.jpg": picture(99)})
    with pytest.raises(ArtbenchError, match="does not hold the pinned files"):
        prepare_task(task)
    pack({})
    assert prepare_task(task).samples == 20


def test_a_download_that_is_no_archive_is_refused(server, usda):
    server.files["/usda.zip"] = b"PK" + bytes(100)
    with pytest.raises(ArtbenchError, match="does not hold the pinned files"):
        prepare_task(usda[0])


def test_a_copy_may_be_an_archive_a_folder_or_a_part_of_one(server, usda, tmp_path):
    task, pack = usda
    pack({})
    (archive := tmp_path / "copy.zip").write_bytes(server.files["/usda.zip"])
    shutil.unpack_archive(archive, tmp_path / "all")
    data = tmp_path / "all" / "repo-abc" / "data"
    copies = [archive, tmp_path / "all", data.parent, data, data / "images"]
    assert {prepare_task(task, data=copy).images_digest for copy in copies} == {prepare_task(task).images_digest}
    (data / "images" / "image-7.jpg").unlink()
    with pytest.raises(ArtbenchError, match=r"lacks image-7\.jpg"):
        prepare_task(task, data=data)


@pytest.mark.parametrize("task", ["usda-fruit", "wikiart-small-style"])
def test_a_folder_of_other_pictures_is_refused(pictures, task):
    with pytest.raises(ArtbenchError, match="Point --data at a copy of j"):
        prepare_task(task, data=pictures)


def test_the_real_catalogue_gives_the_pinned_fruit(real_data):
    task = open_task("usda-fruit", real_data / "usda-watercolors")
    table = listed_table(task, list_task(task))
    assert table.test_rows_digest == task.definition.pins.test_rows
    assert set(task.definition.display_names) == set(table.classes)


@pytest.mark.parametrize("accent", ["ã\xad", "Γö£╨│Γö¼╨╜", "í"])
def test_a_painting_keeps_its_id_and_genre_however_its_accents_are_garbled(real_data, tmp_path, accent):
    folder = tmp_path / "copies" / "paintings" / "Impressionism"
    folder.mkdir(parents=True)
    (folder / f"joaqu{accent}n-sorolla_view-of-toledo-1912.jpg").touch()
    (folder / "nobody_not-in-the-lists.jpg").touch()
    (tmp_path / "copies" / "lists").symlink_to(real_data / "wikiart-lists")
    [sample] = list_samples(open_task("wikiart-small-genre", tmp_path / "copies")).samples
    assert sample[:3] == ("Impressionism/joaqun-sorolla_view-of-toledo-1912.jpg", "cityscape", "joaqun-sorolla")
