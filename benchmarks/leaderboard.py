"""The site's build time and size, for simulated official results of 2,000 predictions each, all on one task.

python benchmarks/leaderboard.py [COUNT]...
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_header, print_row

from artbench import build_leaderboard
from artbench.protocol.recipes import OFFICIAL_FRACTIONS

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from board.site.simulated import SimulatedTask, write_rules


def main(counts: list[int]) -> None:
    print_header(
        "Results", "Seconds", "CPU seconds", "CPU ms a result", "Peak memory", "Site", "Task page", "A verdict"
    )
    with tempfile.TemporaryDirectory() as scratch, SimulatedTask("painters", per_class=250).built_in() as task:
        root = Path(scratch)
        rules, written = write_rules(root, [task]), 0
        for count in sorted(counts):
            for number in range(written, count):
                model, step = divmod(number, len(OFFICIAL_FRACTIONS))
                accuracy, family = 0.5 + model * 37 % 300 / 1000 - step / 50, ("cnn", "transformer")[model % 2]
                task.write(root / "results", f"sim/{model}", accuracy, fraction=OFFICIAL_FRACTIONS[step], family=family)
            written, site = count, root / f"site-{count}"
            started, cpu_started = time.perf_counter(), time.process_time()
            assert build_leaderboard(root / "results", site, **rules).official == count
            seconds, cpu = time.perf_counter() - started, time.process_time() - cpu_started
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
            size = sum(file.stat().st_size for file in site.rglob("*") if file.is_file()) / 1e6
            figures = (f"{figure:.1f}" for figure in (seconds, cpu, 1000 * cpu / count))
            fetched = [site / "tasks/painters.html", *site.glob("verdicts/*-0.js")]
            kilobytes = (f"{file.stat().st_size / 1e3:.0f} kB" for file in fetched)
            print_row(f"{count:,}", *figures, f"{peak:.0f} MB", f"{size:.0f} MB", *kilobytes)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [100, 300, 1000])
