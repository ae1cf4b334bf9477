"""A plugin with a text side: it knows three colours by name."""

from artbench import Backbone, ModelSpec, Preprocessing, TextSide, Weights, hookimpl


def build(request):
    from torch import nn

    colours = nn.Conv2d(3, 3, 1, bias=False)
    if request.pretrained:
        nn.init.dirac_(colours.weight)
    return Backbone(encoder=nn.Sequential(colours, nn.AdaptiveAvgPool2d(1), nn.Flatten()), width=3)


def read(request, texts):
    import torch

    head = torch.nn.Linear(3, len(texts), bias=False)
    known = [[float(colour in text) for colour in ("red", "green", "blue")] for text in texts]
    head.load_state_dict({"weight": torch.tensor(known)})
    return head


@hookimpl
def artbench_models():
    return [
        ModelSpec(
            name="colour_words",
            summary="The mean colour",
            family="cnn",
            preprocessing=Preprocessing(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), sizes=(32,)),
            weights=Weights(source="none", revision=None, licence="MIT", trained_on=None),
            build=build,
            text_side=TextSide(build=read),
        )
    ]
