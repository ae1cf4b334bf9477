"""The tensors in a checkpoint file. No code that the file names is run."""

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from artbench import ArtbenchError

State = dict[str, torch.Tensor]

SAVE_AGAIN = "Save the weights alone, with torch.save(model.state_dict(), FILE), or as a .safetensors file."

# What training code saves beside the weights: scores, settings, dates and the state of random generators.
VALUES = {
    "argparse": "Namespace",
    "builtins": "bool bytes dict float frozenset int list range slice str tuple",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "numpy": "dtype ndarray float16 float32 float64 int32 int64",
    "numpy.core.multiarray": "_reconstruct scalar",  # NumPy 1
    "numpy._core.multiarray": "_reconstruct scalar",  # NumPy 2
    "omegaconf.base": "ContainerMetadata Metadata",
    "omegaconf.dictconfig": "DictConfig",
    "omegaconf.listconfig": "ListConfig",
    "omegaconf.nodes": "AnyNode BooleanNode FloatNode IntegerNode PathNode StringNode",
    "pathlib": "PosixPath PurePosixPath PureWindowsPath WindowsPath",
    "pathlib._local": "PosixPath PurePosixPath PureWindowsPath WindowsPath",  # Python 3.13
    "torch.torch_version": "TorchVersion",
    "types": "SimpleNamespace",
    "typing": "Any",
}
DICTIONARIES = {
    "collections": "defaultdict",
    "easydict": "EasyDict",
    "lightning.fabric.utilities.data": "AttributeDict",
    "lightning_fabric.utilities.data": "AttributeDict",
    "pytorch_lightning.utilities.parsing": "AttributeDict",
    "yacs.config": "CfgNode",
}


class _Ignored:
    """Takes the place of a value that is not needed, so that not even its own class is called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _Dictionary:
    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


SUBSTITUTES: list[Any] = [
    (substitute, f"{module}.{name}")
    for substitute, modules in [(_Ignored, VALUES), (_Dictionary, DICTIONARIES)]
    for module, names in modules.items()
    for name in names.split()
]


def read_tensors(file: Path) -> State:
    """The keys of nested dictionaries are joined with dots."""
    try:
        with torch.serialization.safe_globals(SUBSTITUTES):
            saved = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
        state = dict(_tensors(saved))
    except Exception as error:  # a damaged file can make the unpickler raise anything
        found = re.search(r"GLOBAL (\S+)", str(error))
        reason = f"holds a Python object ({found[1]}), which is" if found else "is damaged, or holds objects that are"
        raise ArtbenchError(f"{file} cannot be read as weights: it {reason} unsafe to load.", SAVE_AGAIN) from error
    if not state:
        raise ArtbenchError(f"{file} holds no tensors.", SAVE_AGAIN)
    return state


def _tensors(saved: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, torch.Tensor]]:
    for key, value in saved.items():
        if isinstance(value, torch.Tensor):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _tensors(value, f"{prefix}{key}.")
