"""A plugin file with a twin of the tiny model, a model that sees nothing, and one with no layers."""

from dataclasses import replace

import tiny_model
from artbench import Backbone, hookimpl


def build_blind(request):
    backbone = tiny_model.build(request)
    backbone.encoder[0].weight.data.zero_()
    return backbone


def build_flat(request):
    from torch import nn

    return Backbone(encoder=nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), width=3)


@hookimpl
def artbench_models():
    [tiny] = tiny_model.artbench_models()
    builds = {"twin": tiny.build, "blind": build_blind, "flat": build_flat}
    return [replace(tiny, name=name, build=build) for name, build in builds.items()]
