"""A plugin file with a twin of the tiny model, and a model that sees nothing."""

from dataclasses import replace

import tiny_model
from artbench import hookimpl


def build_blind(request):
    backbone = tiny_model.build(request)
    backbone.encoder[0].weight.data.zero_()
    return backbone


@hookimpl
def artbench_models():
    [tiny] = tiny_model.artbench_models()
    return [replace(tiny, name="twin"), replace(tiny, name="blind", build=build_blind)]
