import io
import tarfile
import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from artbench import ArtbenchError, prepare_task, show_task
from artbench.base.digests import content_digest
from artbench.tasks.definition import builtin_tasks
from artbench.tasks.loading import list_task, listed_table
from artbench.tasks.lookup import open_task
from artbench.tasks.samples import Listing, Sample
from artbench.tasks.sources.rijks import creator_of
from fetch.client import digests_by_id
from tasks.sources.standins import picture, record, rijks_archive, rijks_stem, tar, task_file

OBJECTS = 30
# Every third object has two types or two creators.
EXPECTED = {str(row): content_digest(picture(row)) for row in range(OBJECTS) if row % 3 < 2}


@pytest.fixture
def files():
    types = np.array([[[1, 0], [0, 1], [2, 1]][row % 3] for row in range(OBJECTS)], np.uint8)
    truth = {"T": types, "Tsum": (types > 0).sum(1), "Tnames": np.array(["kom", "vaas"], object)}
    savemat(mat := io.BytesIO(), {"gt": truth})
    records = [record(" tekenaar: Dürer & Co"), record("naar prent: B", declared=True), record(" a: A", " b: B")]
    return {
        "rijksgt.mat": mat.getvalue(),
        "rijksFV16.mat": b"features that no task needs",
        "rijksimg.tar": rijks_archive(OBJECTS, "jpg", picture),
        "rijksxml.tgz": rijks_archive(OBJECTS, "xml", lambda row: records[row % 3], "gz"),
    }


@pytest.fixture
def make_task(server, files, tmp_path):
    def make(label="type"):
        source = {"article_url": server.figshare_article(files), "objects": OBJECTS, "label": label}
        classes = ["kom", "vaas"] if label == "type" else ["tekenaar: Dürer & Co", "naar prent: B"]
        return task_file(tmp_path / f"{label}.toml", "rijks-type", source, pins={"classes": dict.fromkeys(classes, 10)})

    return make


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def test_figshare_is_asked_once_for_only_what_is_needed(server, make_task):
    types, creators = make_task(), make_task("creator")
    assert digests_by_id(types) == EXPECTED
    assert [path for path, _ in server.log if "files" in path] == ["/files/0", "/files/2"]
    assert digests_by_id(creators) == EXPECTED
    assert len(server.requests_for("/files/2")) == 1
    server.log.clear()
    assert prepare_task(types).image_sizes == [224, 256]
    assert show_task(creators).download_bytes == 0
    assert server.log == []


@pytest.mark.parametrize("label", ["type", "creator"])
@pytest.mark.parametrize("layout", ["packed", "one file", "unpacked", "image folder", "renamed", "nested", "zip"])
def test_every_layout_of_an_own_copy_gives_the_same_task(server, make_task, files, tmp_path, label, layout):
    data = folder = write(tmp_path / "copy", files)
    if layout not in ("packed", "one file"):
        for archive in (folder / "rijksimg.tar", folder / "rijksxml.tgz"):
            with tarfile.open(archive) as packed:
                packed.extractall(folder / archive.stem if layout == "nested" else folder, filter="data")
            archive.unlink()
    if layout == "unpacked":
        (folder / "jpg2" / f"._{rijks_stem(0)}.jpg").write_bytes(b"a Mac's own")
    elif layout == "renamed":
        (folder / "jpg2").rename(folder / "jpg")
        (folder / "xml2").rename(folder / "xml")
    elif layout == "zip":
        with zipfile.ZipFile(folder / "rijksimg.zip", "w") as packed:
            for image in (folder / "jpg2").iterdir():
                packed.writestr(f"jpg2/{image.name}", image.read_bytes())
                image.unlink()
    data = {"one file": folder / "rijksimg.tar", "image folder": folder / "jpg2"}.get(layout, data)
    assert digests_by_id(make_task(label), data) == EXPECTED
    assert server.log == []


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("rijksimg.tar", lambda _: rijks_archive(OBJECTS - 1, "jpg", picture), "29 .jpg files, instead of 30"),
        ("rijksimg.tar", lambda content: content[:5500], "cut short"),
        ("rijksimg.tar", lambda _: b"<html>Sign in</html>", "no archive"),
        ("rijksgt.mat", lambda content: content[:300], "damaged, or not the Challenge's"),
        ("rijksgt.mat", lambda _: b"", "damaged, or not the Challenge's"),
    ],
)
def test_a_faulty_copy_is_refused(make_task, files, tmp_path, name, damage, message):
    folder = write(tmp_path / "copy", files | {name: damage(files[name])})
    with pytest.raises(ArtbenchError, match=message):
        prepare_task(make_task(), data=folder)


def test_records_must_have_the_images_names(make_task, files, tmp_path):
    renumbered = tar((f"jpg2/{row:07}.jpg", picture(row)) for row in range(OBJECTS))
    with pytest.raises(ArtbenchError, match="no image of the same name"):
        prepare_task(make_task("creator"), data=write(tmp_path / "copy", files | {"rijksimg.tar": renumbered}))


@pytest.mark.parametrize("name", ["SK-A-{}.jpg", "{}_SK-A.jpg"])
def test_renamed_images_would_get_other_labels_and_are_refused(make_task, files, tmp_path, name):
    renamed = tar((f"jpg2/{name.format(row)}", picture(row)) for row in range(OBJECTS))
    with pytest.raises(ArtbenchError, match="lack the seven digits"):
        prepare_task(make_task(), data=write(tmp_path / "copy", files | {"rijksimg.tar": renamed}))


@pytest.mark.parametrize("folder", ["rijksimg", "rijksimg/jpg2"])
@pytest.mark.parametrize("given", ["the copy", "the images", "."])
def test_images_in_a_folder_named_after_their_archive(make_task, files, tmp_path, monkeypatch, folder, given):
    copy = write(tmp_path / "copy", {"rijksgt.mat": files["rijksgt.mat"]})
    (copy / folder).mkdir(parents=True)
    monkeypatch.chdir(write(copy / folder, {f"{rijks_stem(row)}.jpg": picture(row) for row in range(OBJECTS)}))
    assert digests_by_id(make_task(), {"the copy": copy, "the images": copy / folder}.get(given, given)) == EXPECTED


@pytest.mark.parametrize(("field", "value"), [("compress_type", 9), ("flag_bits", 1)], ids=["Deflate64", "password"])
def test_a_zip_that_cannot_be_read_is_explained(make_task, files, tmp_path, field, value):
    copy = write(tmp_path / "copy", {"rijksgt.mat": files["rijksgt.mat"]})
    with zipfile.ZipFile(copy / "rijksimg.zip", "w") as packed:
        for row in range(OBJECTS):
            packed.writestr(f"jpg2/{rijks_stem(row)}.jpg", picture(row))
            setattr(packed.filelist[-1], field, value)
    with pytest.raises(ArtbenchError, match="Unpack it"):
        prepare_task(make_task(), data=copy)


@pytest.mark.parametrize("given", ["rijksimg.tar", "jpg"])
def test_the_copy_that_is_named_goes_before_one_beside_it(make_task, files, tmp_path, given):
    copy = write(tmp_path / "copy", files)
    write(copy / "jpg", {f"{rijks_stem(row)}.jpg": picture(row) for row in range(OBJECTS)})
    write(copy / "jpg2", {f"{rijks_stem(row)}.jpg": picture(row + 100) for row in range(OBJECTS)})
    assert digests_by_id(make_task(), copy / given) == EXPECTED


def test_names_in_an_archive_lead_nowhere(make_task, files, tmp_path):
    members = [(f"jpg2/{rijks_stem(row)}.jpg", picture(row)) for row in range(OBJECTS)]
    files["rijksimg.tar"] = tar([*members, ("../../../../escaped.jpg", b"x"), (f"{tmp_path}/escaped.txt", b"x")])
    assert digests_by_id(make_task()) == EXPECTED
    assert not list(tmp_path.rglob("escaped*"))


def test_an_article_without_the_file_lists_what_it_has(make_task, files):
    files["pictures.7z"] = files.pop("rijksimg.tar")
    with pytest.raises(ArtbenchError, match=r"has no file like.*pictures\.7z"):
        prepare_task(make_task())


@pytest.mark.parametrize("creators", [[], [" : "], [" prentmaker: anoniem"], [" a: A", " b: anoniem"]])
def test_records_without_one_known_creator_are_not_used(creators):
    assert creator_of(record(*creators).decode()) == ""


@given(st.text("abü &<>\"',.;#", min_size=1), st.sampled_from(["dc:creator", "creator"]))
def test_a_creator_survives_xml(name, tag):
    text = f"<record><{tag} xml:lang='nl'> rol: {escape(name)}x</{tag}><dc:creators>no</dc:creators></record>"
    assert creator_of(text) == f"rol: {name}x"


@pytest.mark.parametrize("name", ["rijks-artist", "rijks-artist-merged"])
def test_other_rows_cannot_pass_for_an_artist_task(name):
    task = open_task(name)
    labels = [label for label, count in task.definition.pins.classes.items() for _ in range(count)]

    def table(sample):
        samples = [sample(str(row), label) for row, label in enumerate(labels)]
        return listed_table(task, Listing(samples, None, split=task.definition.split))

    assert len(table(lambda row, label: Sample(row, label, row))) == 6530
    with pytest.raises(ArtbenchError, match="other ids or groups"):
        table(lambda row, label: Sample(f"{row}.jpg", label, f"{row}.jpg"))
    with pytest.raises(ArtbenchError, match="other ids or groups"):
        table(lambda row, label: Sample(row, label, row[:-1]))


@pytest.mark.parametrize("name", ["rijks-type", "rijks-type-15", "rijks-material"])
def test_the_real_ground_truth_gives_the_pinned_rows(real_data, name):
    task, pins = open_task(name, real_data / "rijks"), builtin_tasks()[name].pins
    table = listed_table(task, list_task(task))
    assert (table.class_counts, table.digest, table.test_rows_digest) == (pins.classes, pins.table, pins.test_rows)


def test_a_few_real_images_are_no_copy(real_data):
    with pytest.raises(ArtbenchError, match=r"has 100 \.jpg files, instead of 112,039"):
        prepare_task("rijks-material", data=real_data / "rijks")


def test_a_synthetic_task_is_not_shown_as_official(tmp_path):
    for synthetic, official_as in [(False, "rijks-type"), (True, None)]:
        task = task_file(tmp_path / "task.toml", "rijks-type", {}, synthetic=synthetic)
        assert show_task(task).official_as == official_as
