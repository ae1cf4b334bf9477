"""A data set's card as `datasets` reads it: its configs, and the names of its classes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml
from datasets.info import DatasetInfosDict
from datasets.utils.metadata import MetadataConfigs
from huggingface_hub import DatasetCardData
from huggingface_hub.repocard import REGEX_YAML_BLOCK

from artbench.base.errors import ArtbenchError
from artbench.tasks.repositories import CARD_FILES
from artbench.tasks.sources.parquet import class_names


@dataclass(frozen=True)
class Card:
    configs: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    default: str | None = None
    features: Mapping[str, Any] = field(default_factory=dict)
    """By config, as `datasets` writes them in JSON."""

    def class_names(self, config: str | None, is_parquet: bool) -> dict[str, list[str]]:
        """For image files, `datasets` heeds only a config's own `features`, and not `dataset_info`."""
        own = self.configs.get(config or "", {}).get("features")
        only = next(iter(self.features.values())) if len(self.features) == 1 and len(self.configs) < 2 else {}
        described = self.features.get(config or "default", only) if is_parquet else {}
        return class_names(described or (own.to_dict() if own else {}))


def read_card(texts: Mapping[str, str], title: str) -> Card:
    readme, standalone, older = (texts.get(name, "") for name in CARD_FILES)
    try:
        block = REGEX_YAML_BLOCK.search(readme)
        header = (yaml.safe_load(block[2] if block else "") or {}) | (yaml.safe_load(standalone) or {})
        # `datasets` would open that path on this machine.
        if "'names_file'" in repr(header):
            raise ValueError("it takes class names from a file")
        data = DatasetCardData(ignore_metadata_errors=True, **header)
        configs, infos = MetadataConfigs.from_dataset_card_data(data), DatasetInfosDict.from_dataset_card_data(data)
        features = {name: dict(info.get("features") or {}) for name, info in json.loads(older or "{}").items()}
        if len(features) == 1:  # named after its repo
            features = {"default": features.popitem()[1]}
        features |= {name: info.features.to_dict() for name, info in infos.items() if info.features}
        configs = MetadataConfigs({str(name): config for name, config in configs.items()})
        return Card(configs, configs.get_default_config_name(), features)
    except (yaml.YAMLError, ValueError, TypeError, LookupError, AttributeError) as error:
        raise ArtbenchError(
            f"The card of {title} cannot be read: {' '.join(str(error).split())[:300]}.",
            "Correct it, or choose the data with `files` in a task file, as docs/tasks.md shows.",
        ) from error
