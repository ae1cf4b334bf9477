"""The named models. Each is written out in full, so that listing them imports neither torch nor timm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from artbench import ModelSpec, Preprocessing, Weights
from artbench_zoo.downloads import HUB_FILES, hub_weights, url_weights
from artbench_zoo.networks import Network
from artbench_zoo.open_clip_models import OpenClipNetwork
from artbench_zoo.snapshots import Snapshot
from artbench_zoo.transformers_models import transformers_text_side

IMAGENET = Preprocessing(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CENTRED = Preprocessing(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
CLIP = Preprocessing(mean=(0.48145466, 0.4578275, 0.40821073), std=(0.26862954, 0.26130258, 0.27577711))
PATCH_14 = replace(IMAGENET, sizes=(224, 252))

IN_1K = "ImageNet-1k"
IN_22K = "ImageNet-22k, then ImageNet-1k"

# The revision, size and SHA-256 of the weights that have been tested.
PINS = {
    "deit_b_16": ("b78cc5532a69df6bcad9c3a8d76653fd20b31ac6", 346_284_714,
        "cd2da27b74ed7f68b599f16c77af3e1e80f01c75f9ad96029d22ce747a247e8e"),
    "resnet50": ("78f3ecfdb38e06d9b8397f662e7ab8fee96026fa", 102_469_840,
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888"),
    "efficientnetv2_m": ("b4040ea1ead4df5099a9062e8f05844cea9a1c42", 214_290_028,
        "7f57037ea683bb2d7da27f313ccfdc2e637de8862699cf945b8e5f1a1de56953"),
    "dinov2_s": ("4610ca143709d58a633b6397a74412c2c3842454", 88_240_510,
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"),
    "dinov2_b": ("4685c99dabffe5affac90bd99dbffd25801ae58d", 346_334_872,
        "55cbb5d887b336d430e649c277b85a1429e724871f9d02ac16203235886d8c7b"),
    "swin_t": ("4cc3a7275b50b53a7bec45f32c236ebe64227cff", 114_286_722,
        "fb01861f793143135fa0d6cd97b1631e4b33eaa3ee162bbea9e62de1c76ebac1"),
    "convnext_t": ("b43a6303c9fcf176d2d707478a128c2c91e93528", 114_374_272,
        "08b9dc9c3a3a29421de7996761e176501896d1ae7fc3085cf56a643772329276"),
    "resnet18": ("491b427b45c94c7fb0e78b5474cc919aff584bbf", 46_807_446,
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"),
    "mobilenetv3_l": ("96f46a1c52932f27492dff66c72378eb99b443a7", 22_058_321,
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"),
    "clip_b_16": ("977e3dd0ec55ab8da155f2fbeb6b5f54948b6e3d", 598_516_980,
        "4b8699299b1e8997753c64b052ba32031449d5d853f55a039148560ee02b820f"),
    "clip_b_32": ("a6f597a30f7b82c51704746581f9a4e41421e878", 605_143_284,
        "e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31"),
    "siglip2_b_16": ("75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", 1_500_800_904,
        "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"),
}  # fmt: skip

# The parameters and width of each encoder, at the size of its official recipe.
SIZES = {
    "vit_b_16": (85_798_656, 768),
    "swin_b": (86_743_224, 1024),
    "beit_b_16": (85_761_984, 768),
    "deit_b_16": (85_798_656, 768),
    "vgg19": (139_570_240, 4096),
    "resnet50": (23_508_032, 2048),
    "efficientnetv2_m": (51_083_442, 2152),
    "convnext_b": (87_566_464, 1024),
    "vit_art": (5_001_984, 256),
    "mixer_art": (18_261_504, 512),
    "dinov2_s": (21_628_800, 384),
    "dinov2_b": (85_724_928, 768),
    "clip_b_16": (85_799_424, 768),
    "clip_b_32": (87_456_000, 768),
    "siglip2_b_16": (92_884_224, 768),
    "swin_t": (27_519_354, 768),
    "convnext_t": (27_820_128, 768),
    "resnet18": (11_176_512, 512),
    "mobilenetv3_l": (4_202_032, 1280),
}


def _from_timm(
    name: str,
    summary: str,
    family: str,
    tag: str,
    trained_on: str,
    *,
    licence: str = "Apache-2.0",
    preprocessing: Preprocessing = IMAGENET,
    repository: str | None = None,
    files: Sequence[str] = HUB_FILES,
) -> ModelSpec:
    pins: dict[str, Any] = dict(zip(("revision", "download_bytes", "sha256"), PINS.get(name, ()), strict=False))
    weights = hub_weights(repository or f"timm/{tag}", licence=licence, trained_on=trained_on, files=files, **pins)
    return ModelSpec(
        name=name,
        summary=summary,
        family=family,
        preprocessing=preprocessing,
        weights=weights,
        build=Network(tag),
        aliases=(f"timm:{tag}",),
    )


def _clip(patch: int) -> ModelSpec:
    # These weights were trained with QuickGELU, which the architecture of their repository's name lacks.
    spec = _from_timm(
        f"clip_b_{patch}",
        f"CLIP ViT-B/{patch} image tower",
        "transformer",
        f"vit_base_patch{patch}_clip_quickgelu_224.openai",
        "WIT-400M",
        preprocessing=CLIP,
        repository=f"timm/vit_base_patch{patch}_clip_224.openai",
        files=["open_clip_model.safetensors"],
    )
    return replace(spec, text_side=OpenClipNetwork(f"ViT-B-{patch}", quick_gelu=True).text_side(projects=True))


def _siglip2() -> ModelSpec:
    """Google's file in timm's twin of the image tower. timm's own file lacks the text side."""
    name, tag = "siglip2_b_16", "vit_base_patch16_siglip_224.v2_webli"
    snapshot = Snapshot("google/siglip2-base-patch16-224", PINS[name][0])
    summary = "SigLIP 2 ViT-B/16 image tower"
    spec = _from_timm(name, summary, "transformer", tag, "WebLI", preprocessing=CENTRED, repository=snapshot.repository)
    return replace(spec, text_side=transformers_text_side(snapshot), earlier_weights=_unpinned(f"timm/{tag}", "WebLI"))


def _unpinned(repository: str, trained_on: str) -> dict[int, Weights]:
    """What a model declared under protocol 1."""
    return {1: hub_weights(repository, licence="Apache-2.0", trained_on=trained_on)}


def _from_torchvision(name: str, summary: str, family: str, file: str, network: Network) -> ModelSpec:
    """torchvision's weights in timm's twin of the network, whose attention is open to quicker kernels and saliency."""
    url = f"https://download.pytorch.org/models/{file}"
    weights = url_weights(url, revision="IMAGENET1K_V1", licence="BSD-3-Clause", trained_on=IN_1K)
    return ModelSpec(name=name, summary=summary, family=family, preprocessing=IMAGENET, weights=weights, build=network)


def _untrained(name: str, summary: str, family: str, network: Network) -> ModelSpec:
    preprocessing = replace(CENTRED, sizes=(256,))
    return ModelSpec(
        name=name, summary=summary, family=family, preprocessing=preprocessing, weights=None, build=network
    )


TRANSFER_PAPER = [
    _from_torchvision("vit_b_16", "ViT-B/16", "transformer", "vit_b_16-c867db91.pth", Network("vit_base_patch16_224")),
    _from_timm(
        "swin_b", "Swin-B", "transformer", "swin_base_patch4_window7_224.ms_in22k_ft_in1k", IN_22K, licence="MIT"
    ),
    _from_timm(
        "beit_b_16",
        "BEiT-B/16",
        "transformer",
        "beit_base_patch16_224.in22k_ft_in22k_in1k",
        IN_22K,
        preprocessing=CENTRED,
    ),
    _from_timm("deit_b_16", "DeiT-B/16", "transformer", "deit_base_patch16_224.fb_in1k", IN_1K),
    _from_timm("vgg19", "VGG-19", "cnn", "vgg19.tv_in1k", IN_1K, licence="BSD-3-Clause"),
    _from_timm("resnet50", "ResNet-50", "cnn", "resnet50.tv_in1k", IN_1K, licence="BSD-3-Clause"),
    _from_timm("efficientnetv2_m", "EfficientNetV2-M, timm's variant", "cnn", "efficientnetv2_rw_m.agc_in1k", IN_1K),
    # torchvision builds it with this much stochastic depth, and so the paper fine-tuned it.
    _from_torchvision(
        "convnext_b",
        "ConvNeXt-B",
        "cnn",
        "convnext_base-6075fbad.pth",
        Network("convnext_base", {"drop_path_rate": 0.5}),
    ),
]

# The paper gives the image size, the ViT's heads, the Mixer's depth and both dropouts. The rest is our choice.
WIKIART_PAPER = [
    _untrained(
        "vit_art",
        "The WikiArt paper's ViT",
        "transformer",
        Network(
            "vit_tiny_patch16_224",
            {"embed_dim": 256, "depth": 6, "num_heads": 8, "pos_drop_rate": 0.2, "proj_drop_rate": 0.2},
        ),
    ),
    _untrained("mixer_art", "The WikiArt paper's MLP-Mixer", "mlp", Network("mixer_s16_224", {"proj_drop_rate": 0.3})),
]

SHELF = [
    _from_timm(
        "dinov2_s",
        "DINOv2 ViT-S/14",
        "transformer",
        "vit_small_patch14_dinov2.lvd142m",
        "LVD-142M",
        preprocessing=PATCH_14,
    ),
    _from_timm(
        "dinov2_b",
        "DINOv2 ViT-B/14",
        "transformer",
        "vit_base_patch14_dinov2.lvd142m",
        "LVD-142M",
        preprocessing=PATCH_14,
    ),
    replace(_clip(16), earlier_weights=_unpinned("timm/vit_base_patch16_clip_224.openai", "WIT-400M")),
    replace(_clip(32), aliases=()),  # under timm's name, released results have other files
    _siglip2(),
    _from_timm("swin_t", "Swin-T", "transformer", "swin_tiny_patch4_window7_224.ms_in1k", IN_1K, licence="MIT"),
    _from_timm("convnext_t", "ConvNeXt-T", "cnn", "convnext_tiny.fb_in1k", IN_1K),
    _from_timm("resnet18", "ResNet-18", "cnn", "resnet18.a1_in1k", IN_1K),
    _from_timm("mobilenetv3_l", "MobileNetV3-Large", "cnn", "mobilenetv3_large_100.ra_in1k", IN_1K),
]

MODELS = [
    replace(spec, parameters=SIZES[spec.name][0], width=SIZES[spec.name][1])
    for spec in TRANSFER_PAPER + WIKIART_PAPER + SHELF
]
