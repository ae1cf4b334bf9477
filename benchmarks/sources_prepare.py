"""Time and peak memory of `artbench task prepare` on the real sources' layouts, served from loopback.

    ARTBENCH_TEST_DATA=DATA python benchmarks/sources_prepare.py [--distinct N] [wikiart] [shard] [rijks]

Every row has its real label and a tiny stand-in image. Equal images are decoded once, so --distinct sets how much is
decoded; 112039 makes all differ, and needs 30 GB in the temporary folder. `shard` is `wikiart` with a first shard of
the real size: one row group of 500 MB.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from fetch.servers import Server
from tasks.sources.standins import picture, serve_rijks, serve_wikiart, task_file, wikiart_shards

CASES = ("wikiart", "shard", "rijks")
FIRST_SHARD_ROWS = 1132
PAINTING_BYTES = 442_000
# A process starts with its parent's peak memory, so a small one stands in between.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def painting() -> bytes:
    """A JPEG with the sides and nearly the bytes of an average one on the Hub."""
    noise = np.random.default_rng(0).integers(0, 256, (230, 300, 3), np.uint8)
    image = Image.fromarray(noise).resize((1800, 1382), Image.Resampling.BICUBIC)
    for quality in range(90, 0, -2):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        if file.tell() < PAINTING_BYTES:
            break
    return file.getvalue()


def serve(case: str, server: Server, data: Path, folder: Path, distinct: int) -> list[Path]:
    large = painting()

    def image(row: int) -> bytes:
        if case == "shard" and row < FIRST_SHARD_ROWS:
            return large + np.random.default_rng(row).bytes(PAINTING_BYTES + 8 - len(large))
        return picture(row % distinct)

    if case == "rijks":
        source = {"article_url": serve_rijks(server, data / "rijks" / "rijksgt.mat", image)}
        return [task_file(folder / f"{name}.toml", name, source) for name in ("rijks-material", "rijks-artist")]
    shards = dict(wikiart_shards(data / "wikiart-lists", image))
    return [serve_wikiart(server, data / "wikiart-lists", shards, folder / "wikiart-21.toml")]


def measure(case: str, data: Path, distinct: int) -> None:
    with Server() as server, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        environment = os.environ | server.environment(folder / "hub") | {"ARTBENCH_HOME": str(folder / "home")}
        tasks = serve(case, server, data, folder, distinct)
        for visit, task in [*(("first", task) for task in tasks), ("again", tasks[0])]:
            server.sent, started = 0, time.perf_counter()
            command = [sys.executable, "-c", MEASURE, sys.executable, "-m", "artbench", "task", "prepare", str(task)]
            cpu, peak = map(float, subprocess.check_output(command, env=environment).split())
            print(
                f"{case:8} {task.stem:15} {visit:6} {time.perf_counter() - started:6.1f} s {cpu:6.1f} CPU s "
                f"{peak / 1e6:6.0f} MB peak {server.sent / 1e6:6.0f} MB downloaded",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--distinct", type=int, default=1009, help="how many different stand-in images there are")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    for chosen in arguments.cases or CASES:
        measure(chosen, Path(os.environ["ARTBENCH_TEST_DATA"]), arguments.distinct)
