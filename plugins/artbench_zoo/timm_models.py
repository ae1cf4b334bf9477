"""`timm:NAME`: a model from timm's registry, from a Hub repository or from a folder that timm saved."""

import difflib
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from artbench import ArtbenchError, ModelSpec, Preprocessing, Weights
from artbench_zoo.data_sets import data_sets_in
from artbench_zoo.downloads import HUB_FILES, hub_weights, url_weights
from artbench_zoo.families import family_of
from artbench_zoo.models import MODELS
from artbench_zoo.networks import Network
from artbench_zoo.snapshots import Snapshot

CONFIG_FILE = "config.json"
WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".pth", ".pt", ".tar", ".ckpt")


def any_timm_model(requested: str) -> ModelSpec:
    name = requested.removeprefix("timm:")
    scheme, _, place = name.partition(":")
    if scheme == "local-dir":
        spec = _from_folder(Path(place).expanduser())
    elif scheme in ("hf-hub", "hf_hub"):
        spec = _from_hub(place)
    elif name.startswith((".", "~")) or Path(name).is_absolute() or name.endswith(WEIGHTS_SUFFIXES):
        spec = _from_folder(Path(name).expanduser())
    elif "/" in name:
        spec = _from_hub(name)
    else:
        spec = _named(name) or _from_registry(name)
    return replace(spec, aliases=(requested,))


def _named(name: str) -> ModelSpec | None:
    """A built-in model's weights keep their pins under timm's name for them."""
    return next((replace(spec, name=f"timm:{name}") for spec in MODELS if f"timm:{name}" in spec.aliases), None)


def _from_registry(name: str) -> ModelSpec:
    from timm import models

    architecture = name.partition(".")[0]
    tags = models.list_models(f"{architecture}.*", include_tags=True)
    if not models.is_model(architecture) or ("." in name and name not in tags):
        known = tags or models.list_models()
        nearest = difflib.get_close_matches(name.lower() if tags else architecture.lower(), known, cutoff=0.5)
        suggestion = f"Did you mean {' or '.join(f'timm:{each}' for each in nearest)}? " if nearest else ""
        raise ArtbenchError(f"timm has no model named {name!r}.", suggestion + "`timm.list_pretrained()` lists them.")
    registered = models.get_pretrained_cfg(name)
    config = vars(registered or models.PretrainedCfg())
    # The result gives the tag, since timm changes which weights a bare name stands for.
    name = f"{architecture}.{config['tag']}" if config["tag"] else architecture
    network = Network(name, config=config)
    return _named(name) or _spec(name, network, _registered_weights(config))


def _registered_weights(config: Mapping[str, Any]) -> Weights | None:
    trained_on = data_sets_in(config["tag"])
    if config["hf_hub_id"]:
        return _on_hub(config["hf_hub_id"], config, trained_on)
    return url_weights(config["url"], licence=_licence(config), trained_on=trained_on) if config["url"] else None


def _on_hub(place: str, config: Mapping[str, Any], trained_on: str | None) -> Weights:
    repository, _, revision = place.partition("@")
    files = [config["hf_hub_filename"]] if config["hf_hub_filename"] else HUB_FILES
    return hub_weights(
        repository, revision=revision or None, files=files, licence=_licence(config), trained_on=trained_on
    )


def _licence(config: Mapping[str, Any]) -> str:
    return config["license"] or "unknown"


def _from_hub(place: str) -> ModelSpec:
    repository, _, revision = place.partition("@")
    snapshot = Snapshot.at(repository, revision or None, [CONFIG_FILE])
    network, config = _saved_network(snapshot.first_file([CONFIG_FILE]).parent, f"hf:{place}")
    return _spec(f"hf-hub:{place}", network, _on_hub(f"{repository}@{snapshot.commit}", config, None))


def _from_folder(folder: Path) -> ModelSpec:
    """The result names the folder without its path, which would give the user away."""
    if not (folder / CONFIG_FILE).is_file():
        raise ArtbenchError(
            f"{folder} is not a folder with a {CONFIG_FILE}.",
            "Check the path. For a bare checkpoint, use --model timm:ARCHITECTURE --weights FILE.",
        )
    network, config = _saved_network(folder, str(folder))
    usual = [folder / name for name in HUB_FILES if (folder / name).is_file()]
    files = usual[:1] or sorted(file for file in folder.iterdir() if file.suffix in WEIGHTS_SUFFIXES)
    if len(files) > 1:
        raise ArtbenchError(
            f"{folder} holds several checkpoints.", f"Rename the one to use to {' or '.join(HUB_FILES)}."
        )
    name = f"local-dir:./{folder.resolve().name}"
    # With no commit to name, the configuration's digest tells one state of the folder from another.
    revision = hashlib.sha256((folder / CONFIG_FILE).read_bytes()).hexdigest()
    weights = Weights(source=name, revision=revision, licence=_licence(config), trained_on=None, fetch=lambda: files[0])
    return _spec(name, network, weights if files else None)


def _saved_network(folder: Path, origin: str) -> tuple[Network, Mapping[str, Any]]:
    from timm import models

    try:
        arguments = models.resolve_model_input_args(f"local-dir:{folder}")
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise ArtbenchError(
            f"The {CONFIG_FILE} of {origin} describes no model that this version of timm has.",
            "Upgrade timm, or for another library's model write a short plugin file, as docs/plugins.md shows.",
        ) from error
    architecture = arguments.pop("model_name")
    config = vars(models.PretrainedCfg(**arguments.pop("pretrained_cfg"))) | {"file": None}  # a path changes no answer
    return Network(architecture, arguments, config), config


def _spec(name: str, network: Network, weights: Weights | None) -> ModelSpec:
    from artbench_zoo.timm_sizes import sizes_of

    config = network.config or {}
    channels, _, native = config["input_size"]
    if channels != 3:
        raise ArtbenchError(f"timm:{name} takes images of {channels} channels.", "Choose a model for RGB images.")
    sizes = sizes_of(network, native) if config["fixed_input_size"] or config["min_input_size"] else None
    return ModelSpec(
        name=f"timm:{name}",
        summary=network.architecture,
        family=family_of(network.outline(native)),
        preprocessing=Preprocessing(mean=tuple(config["mean"]), std=tuple(config["std"]), sizes=sizes),
        weights=weights,
        build=network,
    )
