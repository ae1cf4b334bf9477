"""`artbench explain`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from artbench.base.errors import ArtbenchError, some_of
from artbench.base.files import Locations, PathLike, appearing_together, listed, require_replaceable
from artbench.base.progress import progress
from artbench.base.text import slug
from artbench.collection.calibration import probabilities
from artbench.collection.labelling.image_paths import named_images
from artbench.collection.labelling.model_code import find_code, restore
from artbench.collection.labelling.model_file import ModelFile, open_model_file
from artbench.collection.pages import embedded_pictures, picture_side, write_page
from artbench.images.decoding import Pixels, decode

if TYPE_CHECKING:
    from artbench.training.saliency import Heat
    from artbench.training.saved_classifier import Explainer

MAX_IMAGES = 500
DRAWN_SIDE = 448
PAGE = "index.html"
# The colours of heat from 0 to 1, which brighten throughout so that they read in grey too.
HEAT_COLOURS = np.array([(10, 10, 40), (110, 30, 130), (225, 70, 60), (250, 165, 30), (255, 250, 170)])
HEAT_OPACITY = 0.55


@dataclass(frozen=True, kw_only=True)
class SaliencyMap:
    layer: int
    """Counted from 1, shallowest first."""
    path: Path
    peak: tuple[float, float]
    """The hottest place, as shares of the width and height of the square that the model sees."""


@dataclass(frozen=True, kw_only=True)
class Explanation:
    model_file: Path
    model: str
    regime: str
    method: str
    label: str
    confidence: float
    maps: list[SaliencyMap]


@dataclass(frozen=True, kw_only=True)
class ExplainedImage:
    file: str
    picture: Path | None = None
    """The square that the first model sees, with no map on it."""
    error: str | None = None
    explanations: list[Explanation] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Explained:
    page: Path
    images: list[ExplainedImage]


def explain(
    file: PathLike,
    images: Locations,
    out: PathLike,
    *,
    beside: Locations | None = None,
    layers: bool = False,
    model: Locations | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> Explained:
    """Draw where a fitted model looks in each image, and where the model files `beside` it do."""
    fitted = [open_model_file(each) for each in (file, *listed(beside))]
    files, out = named_images(images), Path(out).expanduser()
    if misplaced := [name for name in files if name.endswith(".safetensors")]:
        raise ArtbenchError(f"{misplaced[0]} is not an image.", "Give further model files with --beside.")
    if len(files) > MAX_IMAGES:
        raise ArtbenchError(f"{len(files):,} images are over the limit of {MAX_IMAGES}.", "Choose fewer.")
    stems = {name: f"{number}-{slug(Path(name).stem)}" for number, name in enumerate(files, 1)}
    earlier = [path for stem in stems.values() for path in out.glob(f"{stem}.*png")]
    inputs = [*(each.path for each in fitted), *files.values()]
    require_replaceable([out / PAGE, *earlier], inputs=inputs, is_earlier_output=Path.is_file, overwrite=overwrite)
    specs = find_code(fitted, listed(model))

    # Only now, so that a mistake in the call is reported without the wait for torch.
    from artbench.training.devices import choose_device
    from artbench.training.saved_classifier import Explainer

    chosen_device = choose_device(device)
    explainers = [
        (each, Explainer(*restore(each, spec), each.arrays, chosen_device))
        for each, spec in zip(fitted, specs, strict=True)
    ]
    explained = []
    with appearing_together(out) as drafts, progress("Drawing maps", len(files)) as bar:

        def save(pixels: Pixels, name: str) -> Path:
            Image.fromarray(pixels).save(drafts / name, "PNG", compress_level=1)
            return out / name

        for name, path in files.items():
            explained.append(_explain_image(name, path, explainers, stems[name], layers, save))
            bar.advance()
        if all(image.error for image in explained):
            faults = some_of([f"{image.file} ({image.error})" for image in explained])
            raise ArtbenchError(f"No image could be read: {faults}.", "Give sound image files.")
        drawn = {
            each.path: drafts / each.path.name
            for image in explained
            for explanation in image.explanations
            for each in explanation.maps
        }
        shown = drawn | {files[image.file]: files[image.file] for image in explained if not image.error}
        side = picture_side(len(shown))
        pictures = embedded_pictures(((key, path, side) for key, path in shown.items()), len(shown))
        write_page(
            drafts / PAGE,
            "saliency.html",
            models=fitted,
            images=explained,
            files=files,
            pictures=pictures,
            layers=layers,
            colour_key=_blend(HEAT_COLOURS, 128).tolist(),
        )
    for path in earlier:
        if path.match("*.layer-*.png") and path not in drawn:
            path.unlink(missing_ok=True)
    return Explained(page=out / PAGE, images=explained)


def _explain_image(
    name: str,
    path: Path,
    explainers: "list[tuple[ModelFile, Explainer]]",
    stem: str,
    layers: bool,
    save: Callable[[Pixels, str], Path],
) -> ExplainedImage:
    frames = [(fitted.description.image_size, fitted.description.framing) for fitted, _ in explainers]
    decoded = {(size, framing): decode(path, [DRAWN_SIDE, size], framing) for size, framing in set(frames)}
    if damage := next((each.damage for each in decoded.values() if each.damage), None):
        return ExplainedImage(file=name, error=damage)
    explanations = []
    for number, ((fitted, explainer), frame) in enumerate(zip(explainers, frames, strict=True), 1):
        picture, pixels = decoded[frame].pixels
        description, (logits, grids) = fitted.description, explainer(pixels)
        maps = [
            SaliencyMap(
                layer=layer,
                path=save(_overlay(picture, grid), f"{stem}.{number}-{slug(fitted.path.stem)}.layer-{layer}.png"),
                peak=_peak(grid),
            )
            for layer, grid in enumerate(grids, 1)
            if layers or layer == len(grids)
        ]
        explanations.append(
            Explanation(
                model_file=fitted.path,
                model=description.model,
                regime=description.regime,
                method=explainer.saliency.method,
                label=list(description.classes)[logits.argmax()],
                confidence=float(probabilities(logits, description.temperature).max()),
                maps=maps,
            )
        )
    plain = save(decoded[frames[0]].pixels[0], f"{stem}.png")
    return ExplainedImage(file=name, picture=plain, explanations=explanations)


def _peak(grid: "Heat") -> tuple[float, float]:
    row, column = divmod(int(grid.argmax()), grid.shape[1])
    return (column + 0.5) / grid.shape[1], (row + 0.5) / grid.shape[0]


def _overlay(picture: Pixels, grid: "Heat") -> Pixels:
    """On the picture in grey, so that its own colours are not taken for heat."""
    heat = np.asarray(Image.fromarray(grid).resize((DRAWN_SIDE, DRAWN_SIDE), Image.Resampling.BILINEAR))
    stops = np.linspace(0, 1, len(HEAT_COLOURS))
    colours = np.stack([np.interp(heat, stops, channel) for channel in HEAT_COLOURS.T], axis=-1)
    return _blend(colours, picture.mean(axis=-1, keepdims=True))


def _blend(colours: ArrayLike, grey: ArrayLike) -> Pixels:
    return np.asarray(np.multiply(HEAT_OPACITY, colours) + np.multiply(1 - HEAT_OPACITY, grey), np.uint8)
