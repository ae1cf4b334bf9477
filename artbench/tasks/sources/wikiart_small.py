"""Eleven of WikiArt's styles at 224×224, as `Style/artist_title.jpg`. The genres come from ArtGAN's lists."""

import re

from artbench.base.errors import ArtbenchError
from artbench.images.sets import RenamedImages
from artbench.tasks.definition import WikiArtSmallSource
from artbench.tasks.samples import Listing, Sample, Task
from artbench.tasks.sources import github
from artbench.tasks.sources.wikiart_lists import NO_GENRE, Painting, list_downloads, own_folder, read_paintings

WANTED = r"(?P<name>[^/]+/[^/]+_[^/]*\.jpg)"
# Each copy garbles apostrophes and accents in its own way, so ids do without them.
UNSTABLE = re.compile(r"[^\w/.()-]", re.ASCII)


def list_samples(task: Task) -> Listing:
    source, files = task.source(WikiArtSmallSource), github.open_files(task, WANTED)
    if not files.names:
        raise ArtbenchError(
            f"{task.data} holds no paintings named as in Baroque/rembrandt_the-mill.jpg.",
            "Point --data at a copy of jalpv1/wiki-art-selected-resized, or leave it out to download one.",
        )
    names = {UNSTABLE.sub("", name): name for name in files.names}
    listed = read_paintings(source, own_folder(task), task.definition.licence)
    genres = {UNSTABLE.sub("", painting.path): painting.genre for painting in listed}
    paintings = [Painting(path, genres.get(path, NO_GENRE), {}) for path in names]
    samples = [Sample(each.path, getattr(each, source.label), getattr(each, source.group_by)) for each in paintings]
    return Listing([sample for sample in samples if sample.label != NO_GENRE], lambda: RenamedImages(files, names))


def download_bytes(task: Task) -> int:
    _, lists = list_downloads(task.source(WikiArtSmallSource), own_folder(task))
    return github.download_bytes(task) + sum(download.missing_bytes for download in lists)
