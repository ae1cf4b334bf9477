"""Reading a transformers repository's configuration. It chooses among transformers' own classes, and runs no code."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image

from artbench import ArtbenchError
from artbench_zoo.extras import TRANSFORMERS
from artbench_zoo.families import family_of
from artbench_zoo.snapshots import Snapshot
from artbench_zoo.transformers_models import CONFIG_FILE, PROCESSOR_FILES

transformers = TRANSFORMERS.load()

# These can name code on the Hub, as an attention kernel does, or change how the network is called.
IGNORED_SETTINGS = ("auto_map", "_implementation", "_implementation_internal", "return_dict", "dtype")
# These have transformers fetch or load something else.
REFUSED_SETTINGS = ("backbone", "backbone_config", "quantization_config")
USUAL_SIZE = 224
WRITE_PLUGIN = "Choose another model, or wrap this one in a short plugin file, as docs/plugins.md shows."


@contextmanager
def quietly() -> Iterator[None]:
    """transformers reports on every load, and a run loads several times. What matters in a report is checked here."""
    logging = transformers.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def read_config(snapshot: Snapshot) -> Any:
    origin = f"hf:{snapshot.repository}"

    def checked(settings: dict[str, Any]) -> dict[str, Any]:
        if refused := [name for name in REFUSED_SETTINGS if settings.get(name)]:
            raise ArtbenchError(f"{origin} has a {refused[0]}, so it is not a plain image model.", WRITE_PLUGIN)
        if "pretrained_cfg" in settings or str(settings.get("model_type")).startswith("timm"):
            raise ArtbenchError(f"{origin} is a timm model.", f"Name it timm:hf-hub:{snapshot.repository}.")
        return {name: value for name, value in settings.items() if not name.endswith(IGNORED_SETTINGS)}

    settings = json.loads(snapshot.first_file([CONFIG_FILE]).read_bytes(), object_hook=checked)
    if (kind := settings.get("model_type")) not in transformers.CONFIG_MAPPING:
        raise ArtbenchError(
            f"transformers {transformers.__version__} has no model of the type {kind!r}, which {origin} is, and "
            "artbench never runs a repository's own code.",
            "Upgrade transformers, or wrap the model in a short plugin file, as docs/plugins.md shows.",
        )
    if "mask_ratio" in settings:  # a masked autoencoder would hide most of each image
        settings["mask_ratio"] = 0.0
    return transformers.CONFIG_MAPPING[kind].from_dict(settings)


def is_classifier(config: Any) -> bool:
    return any("ForImageClassification" in name for name in config.architectures or ())


def reads_text(config: Any) -> bool:
    return not is_classifier(config) and type(config) in transformers.MODEL_FOR_ZERO_SHOT_IMAGE_CLASSIFICATION_MAPPING


def model_class(config: Any) -> Any:
    if is_classifier(config):
        classes = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING[type(config)]
    else:
        classes = transformers.MODEL_MAPPING[type(config)]
    classes = classes if isinstance(classes, tuple | list) else [classes]
    return next((each for each in classes if each.__name__ in (config.architectures or ())), classes[0])


def describe(snapshot: Snapshot) -> dict[str, Any]:
    """What a spec says of the model, as plain values."""
    with quietly(), _understood(snapshot):
        config = read_config(snapshot)
        kind = model_class(config)
        inputs = inspect.signature(kind.forward).parameters
        if "pixel_values" not in inputs or ("input_ids" in inputs and not reads_text(config)):
            raise ArtbenchError(
                f"hf:{snapshot.repository} is a {kind.__name__}, which does not map an image to features.", WRITE_PLUGIN
            )
        with torch.device("meta"):
            outline = kind(config)
        facts = {"architecture": kind.__name__, "family": family_of(getattr(outline, "vision_model", outline))}
        return facts | {"reads_text": reads_text(config)} | preprocessing(snapshot, config)


def preprocessing(snapshot: Snapshot, config: Any) -> dict[str, Any]:
    """Measured on plain colours, since each image processor has its own settings for scaling and channel order."""
    folder = snapshot.first_file(PROCESSOR_FILES).parent
    processor = transformers.AutoImageProcessor.from_pretrained(folder, config=config, trust_remote_code=False)
    side = native_size(config) or USUAL_SIZE
    pictures = [Image.new("RGB", (side, side), colour) for colour in ("black", "white", "red")]
    pixels = processor(images=pictures, return_tensors="pt")["pixel_values"].double().numpy()
    size = pixels.shape[-1]
    if pixels.shape != (len(pictures), 3, size, size):
        raise ArtbenchError(f"hf:{snapshot.repository} does not take square RGB images.", WRITE_PLUGIN)
    black, white, red = pixels[:, :, size // 2, size // 2]
    takes_bgr = bool(np.argmax(red - black) == 2)
    order = slice(None, None, -1 if takes_bgr else 1)
    measured = {"mean": (-black / (white - black))[order], "std": (1 / (white - black))[order]}
    facts: dict[str, Any] = {"size": size, "takes_bgr": takes_bgr}
    for name, values in measured.items():
        stated = np.broadcast_to(getattr(processor, f"image_{name}", None) or 0, 3).astype(float)
        facts[name] = (stated if np.allclose(stated, values, atol=1e-5) else values.round(6) + 0).tolist()
    return facts


def native_size(config: Any) -> int | None:
    size = getattr(getattr(config, "vision_config", config), "image_size", None)
    return size[0] if isinstance(size, tuple | list) else size


@contextmanager
def _understood(snapshot: Snapshot) -> Iterator[None]:
    try:
        yield
    except ArtbenchError:
        raise
    except Exception as error:  # each architecture objects to a wrong setting in its own way
        reason = " ".join(str(error).split()).rstrip(".")
        raise ArtbenchError(
            f"transformers cannot make an image model of hf:{snapshot.repository} ({type(error).__name__}: {reason}).",
            WRITE_PLUGIN,
        ) from error
