"""Reading a checkpoint as people save it, and making sure that it fills the whole encoder."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from artbench import ArtbenchError
from artbench_zoo.checkpoint_files import State, read_tensors
from artbench_zoo.torchvision_names import with_timm_names
from artbench_zoo.transformers_names import siglip_with_timm_names

WRAPPERS = re.compile(r"(?<![^.])_(orig_mod|fsdp_wrapped_module|checkpoint_wrapped_module)\.")
# DINOv2 trains its blocks in chunks: blocks.1.7 is block 7.
BLOCK_CHUNK = re.compile(r"(?<=\bblocks\.)\d+\.(?=\d+\.)")
# Where timm looks, in its order. Unless another network is named, a moving average is preferred.
AVERAGE_ENTRIES = ("state_dict_ema", "model_ema")
USUAL_ENTRIES = (*AVERAGE_ENTRIES, "state_dict", "model")


def load_whole(file: Path, key: str | None, outline: Any, create: Callable[[State], nn.Module]) -> Any:
    """`create` the encoder from the tensors of the file's network `key`. They must be `outline`'s, a head aside."""
    names = outline.state_dict().keys()
    state = _network(_with_plain_names(read_tensors(file), names), names, file, key)
    if "register_tokens" in state:  # timm knows DINOv2's names by the mask token, which it then drops
        state.setdefault("mask_token", state["register_tokens"])
    try:
        with _unmatched_keys() as (missing, unexpected):
            encoder = create(state)
    except (RuntimeError, LookupError, AttributeError, AssertionError) as error:  # timm's converters raise them all
        raise misfit(file, (str(error) or repr(error)).splitlines()[:2][-1].strip().rstrip(".")) from error
    if missing:
        raise misfit(file, f"it lacks {len(missing)} of the encoder's {len(names)} tensors, such as {min(missing)}")
    # A deeper network of the same family has every tensor that this one needs, and would be cut short.
    heads = outline.pretrained_cfg.get("classifier") or ()
    body = {"reg_token", *map(_top, names)} - set(map(_top, [heads] if isinstance(heads, str) else heads))
    derived = dict(outline.named_buffers())  # older files store some that are now computed
    if surplus := [name for name in unexpected if _top(name) in body and name not in derived]:
        raise misfit(file, f"it has layers that the encoder lacks, such as {min(surplus)}")
    return encoder


def only_network(state: State, file: Path, key: str | None) -> State:
    """The tensors of the file's network `key`, for a library that matches their names itself."""
    return _network({WRAPPERS.sub("", name): tensor for name, tensor in state.items()}, (), file, key)


def _top(name: str) -> str:
    return name.partition(".")[0]


def misfit(file: Path | None, reason: str) -> ArtbenchError:
    return ArtbenchError(
        f"The weights in {file} do not fit this model: {reason}.",
        "Give a checkpoint of the same architecture, or name the model that this one was saved from.",
    )


def _with_plain_names(state: State, names: Collection[str]) -> State:
    """Without what torch.compile, FSDP and DINOv2's training code put into the keys."""
    state = siglip_with_timm_names(state)
    state = with_timm_names({WRAPPERS.sub("", name): tensor for name, tensor in state.items()})
    unchunked = {BLOCK_CHUNK.sub("", name): tensor for name, tensor in state.items()}
    # Some networks, such as EfficientNet, number their blocks twice themselves.
    return unchunked if len(unchunked) == len(state) and not any(map(BLOCK_CHUNK.search, names)) else state


def _network(state: State, names: Collection[str], file: Path, key: str | None) -> State:
    """Training code nests a network under names of its own, such as `model_state_dict` or `backbone`."""
    prefixes = _prefixes(state, names)
    if not prefixes:  # the names are ones that timm converts, so look for copies of the likeliest entry
        entries = [key, *USUAL_ENTRIES] if key else USUAL_ENTRIES
        likeliest = next((entry for each in entries if (entry := _under(state, f"{each}."))), state)
        prefixes = _prefixes(state, {name.removeprefix("module.") for name in likeliest})
    if key is not None:
        chosen = _named(key, prefixes)
    else:
        averages = ([prefix for prefix in prefixes if prefix.startswith(f"{entry}.")] for entry in AVERAGE_ENTRIES)
        chosen = next(filter(None, averages), prefixes)
    if len(chosen) == 1:
        return _under(state, chosen[0])
    keys = [_shortest_key(prefix, prefixes) for prefix in chosen or prefixes]
    choices = " or ".join(f"--weights {file}:{each}" for each in keys)
    if chosen:
        raise ArtbenchError(f"{file} holds several networks: {', '.join(map(repr, keys))}.", f"Name one: {choices}.")
    remedy = f"Name one that it holds: {choices}." if prefixes[1:] else f"It holds only one, so give --weights {file}."
    raise ArtbenchError(f"{file} holds no network named {key!r}.", remedy)


def _prefixes(state: State, names: Collection[str]) -> list[str]:
    """The beginnings of keys under which most of `names` stand."""
    starts = ((key, dot.end()) for key in state for dot in re.finditer(r"^|\.", key))
    matches = Counter(key[:start] for key, start in starts if key[start:] in names)
    return sorted(prefix for prefix, count in matches.items() if count > len(names) / 2)


def _under(state: State, prefix: str) -> State:
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


def _named(key: str, prefixes: list[str]) -> list[str]:
    """A key is a whole prefix, or some of its parts. "." is the top of the file."""
    whole = [prefix for prefix in prefixes if prefix.strip(".") == key.strip(".")]
    return whole or [prefix for prefix in prefixes if f".{key}." in f".{prefix}"]


def _shortest_key(prefix: str, prefixes: list[str]) -> str:
    parts = (part for part in prefix.split(".") if part and _named(part, prefixes) == [prefix])
    return next(parts, prefix.strip(".") or ".")


@contextmanager
def _unmatched_keys() -> Iterator[tuple[set[str], set[str]]]:
    """The missing and the unexpected keys of modules made and loaded in the block. timm only logs them."""
    missing: set[str] = set()
    unexpected: set[str] = set()

    def note(module: nn.Module, keys: Any) -> None:
        missing.update(keys.missing_keys)
        unexpected.update(keys.unexpected_keys)

    def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
        if parent not in watched:
            watched.add(parent)
            hooks.enter_context(parent.register_load_state_dict_post_hook(note))

    watched: set[nn.Module] = set()
    with ExitStack() as hooks, register_module_module_registration_hook(watch):
        yield missing, unexpected
