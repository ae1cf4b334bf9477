"""`--set`: changing a recipe's fields by name. A field's annotation gives its type and its range."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from artbench.base.errors import ArtbenchError, unknown_name
from artbench.protocol.recipes import Recipe

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
GivenSettings = Mapping[str, object] | Iterable[str]
"""A dict, or `KEY=VALUE` texts as on the command line."""

# With another value, it would be another regime.
FIXED_FIELDS = ("pretrained", "frozen")


def settable(recipe: Recipe) -> list[str]:
    return sorted(field.name for field in fields(recipe) if field.name not in FIXED_FIELDS)


def as_texts(given: GivenSettings) -> dict[str, str]:
    """Each value as the command line spells it, by its key."""
    if isinstance(given, Mapping):
        pairs = [f"{key}={as_text(value)}" for key, value in given.items()]
    else:
        pairs = [given] if isinstance(given, str) else list(given)
    texts: dict[str, str] = {}
    for pair in pairs:
        key, equals, text = str(pair).partition("=")
        key = key.strip().replace("-", "_")
        if not (key and equals and text):
            raise ArtbenchError(f"--set cannot be {pair!r}.", "Give KEY=VALUE, such as image_size=336.")
        if key in texts:
            raise ArtbenchError(f"{key} is set twice.", "Keep one.")
        texts[key] = text
    return dict(sorted(texts.items()))


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, separators=(",", ":"), default=lambda number: json.loads(str(number)))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def with_settings(recipe: AnyRecipe, texts: Mapping[str, str], regime: str) -> AnyRecipe:
    known, types = settable(recipe), get_type_hints(type(recipe), include_extras=True)
    for key in texts:
        if key in FIXED_FIELDS:
            raise ArtbenchError(f"{key} cannot be set, since it is what makes {regime}.", "Choose another --regime.")
        if key not in known:
            raise unknown_name(f"setting of {regime}", key, known, f"Its settings are {', '.join(known)}.")
    return replace(recipe, **{key: _value(key, text, types[key]) for key, text in texts.items()})


def _value(key: str, text: str, annotation: Any) -> Any:
    """The first reading that suits the field: none, a plain value, JSON, or a list without its brackets."""
    # In a tuple, since pydantic takes no config for a dataclass on its own.
    adapter: TypeAdapter[Any] = TypeAdapter(tuple[annotation], config=ConfigDict(allow_inf_nan=False, extra="forbid"))
    readings = [json.dumps(text), text, f"[{text}]"]
    faults = []
    for reading in ["null", *readings] if text.lower() in ("none", "null") else readings:
        try:
            # Only text is converted, so that `true` cannot pass for a number.
            return adapter.validate_json(f"[{reading}]", strict=reading is not readings[0])[0]
        except ValidationError as error:
            faults += error.errors()
    # A fault in a value's range says more than one in its type, or in the tuple around it.
    fault = min(faults, key=lambda fault: fault["type"].endswith("_type") or not fault["loc"])
    part = "".join(f" ({name})" for name in fault["loc"] if isinstance(name, str))
    raise ArtbenchError(f"{key} cannot be {text!r}.", f"{fault['msg'].replace('Input', 'It', 1)}{part}.")


def describe_changes(shots: int | None, texts: Mapping[str, str]) -> str:
    """For a title, such as "5-shot, framing=pad"."""
    return ", ".join([*([f"{shots}-shot"] if shots else []), *(f"{key}={text}" for key, text in texts.items())])
