"""What stands in for the plugin of a model that is given as a Python object."""

from dataclasses import dataclass
from functools import cached_property

from artbench.plugins.contract import Weights
from artbench.plugins.registry import Plugin

OBJECT_PREFIX = "python:"
MODULE_WEIGHTS = Weights(source="the module's own", revision=None, licence="unknown", trained_on=None, download_bytes=0)


@dataclass(frozen=True)
class ObjectPlugin(Plugin):
    digest: str

    @cached_property
    def source_digest(self) -> str:
        return self.digest

    def full_name(self, name: str) -> str:
        return OBJECT_PREFIX + name
