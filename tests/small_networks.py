"""A plugin file with one small network for each saliency method. They take 48-pixel images and train in seconds."""

from functools import partial

from artbench import Backbone, ModelSpec, Preprocessing, Saliency, hookimpl
from artbench_zoo.saliency import saliency_for

SIZE = 48


def build(name, request):
    from timm.models import SwinTransformer, VisionTransformer
    from torch import nn

    if name == "cnn":
        first, second = nn.Conv2d(3, 32, 8, stride=8), nn.Conv2d(32, 32, 1)
        stages = nn.Sequential(first, nn.BatchNorm2d(32), nn.ReLU()), nn.Sequential(second, nn.ReLU())
        encoder = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        return Backbone(encoder=encoder, width=32, saliency=Saliency(method="grad-cam", layers=stages))
    if name == "swin":
        encoder = SwinTransformer(SIZE, 8, num_classes=0, embed_dim=16, depths=(1, 1), num_heads=(2, 2), window_size=1)
    else:
        encoder = VisionTransformer(SIZE, 16, num_classes=0, embed_dim=32, depth=1, num_heads=1)
    return Backbone(encoder=encoder, width=encoder.num_features, saliency=saliency_for(encoder))


@hookimpl
def artbench_models():
    preprocessing = Preprocessing(mean=(0.5, 0.5, 0.5), std=(0.25, 0.25, 0.25), sizes=(SIZE,))
    return [
        ModelSpec(
            name=name, summary=name, family=name, preprocessing=preprocessing, weights=None, build=partial(build, name)
        )
        for name in ("cnn", "swin", "vit")
    ]
