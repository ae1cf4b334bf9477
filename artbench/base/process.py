"""Settings for the processes that artbench starts itself. A program that imports artbench keeps its own."""

import atexit
import gc


def calm_garbage_collector() -> None:
    """torch's import makes a great many objects that live to the end. Searching them for garbage takes a second."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
