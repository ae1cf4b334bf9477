"""The pretraining data that a tag of timm's or open_clip's names."""

DATA_SETS = {
    "in1k": "ImageNet-1k", "in12k": "ImageNet-12k", "in21k": "ImageNet-21k", "in22k": "ImageNet-22k",
    "datacompxl": "DataComp-1B", "dfn2b": "DFN-2B", "dfn5b": "DFN-5B", "ig1b": "Instagram-1B", "jft": "JFT-300M",
    "laion2b": "LAION-2B", "laion400m": "LAION-400M", "laiona": "LAION-Aesthetics", "lvd142m": "LVD-142M",
    "lvd1689m": "LVD-1689M", "openai": "WIT-400M", "webli": "WebLI", "yfcc100m": "YFCC-100M",
}  # fmt: skip


def data_sets_in(tag: str | None) -> str | None:
    data_sets = [DATA_SETS[word] for word in (tag or "").split("_") if word in DATA_SETS]
    return f"{', then '.join(dict.fromkeys(data_sets))} (going by its tag)" if data_sets else None
