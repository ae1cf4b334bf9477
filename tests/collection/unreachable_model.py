"""A plugin file whose model's weights never arrive."""

from dataclasses import replace

import tiny_model
from artbench import hookimpl


def fetch():
    raise ConnectionError("no network")


@hookimpl
def artbench_models():
    [tiny] = tiny_model.artbench_models()
    return [replace(tiny, name="unreachable", weights=replace(tiny.weights, fetch=fetch))]
