"""What the argument of `artbench plugin check` stands for."""

import sys
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from artbench.base.errors import ArtbenchError, unknown_name
from artbench.base.files import read_toml
from artbench.plugins.contract import ENTRY_POINT_GROUP, LIBRARY_PREFIXES, ModelSpec, OptimizerSpec
from artbench.plugins.registry import Found, Plugin, installed_plugins, offered, plugins_for

Specs = tuple[list[Found[ModelSpec]], list[Found[OptimizerSpec]]]


@dataclass(frozen=True)
class Target:
    plugin: Plugin
    reference: str
    position: int
    """Among the targets of `reference`, so that another process can find this one."""
    only: str | None = None
    """The one spec to check, if not all."""

    @property
    def listed(self) -> bool:
        """False for a spec that is made on demand, which may import what it likes."""
        return not (self.only and self.only.startswith(LIBRARY_PREFIXES))

    def specs(self) -> Specs:
        models, model_faults = offered(ModelSpec, [self.plugin], self.only)
        optimizers, optimizer_faults = offered(OptimizerSpec, [self.plugin], self.only)
        faults = model_faults + optimizer_faults
        known = [each.name for each in models] + [each.name for each in optimizers]
        if self.only:
            models = [each for each in models if each.answers_to(self.only)]
            optimizers = [each for each in optimizers if each.answers_to(self.only)]
        if faults and not (self.only and (models or optimizers)):
            raise faults[0]
        if not known:
            raise ArtbenchError("Its hooks return empty lists.", "Return at least one ModelSpec or OptimizerSpec.")
        return models, optimizers


def find_targets(reference: str | None) -> list[Target]:
    installed = installed_plugins()
    if reference is None:
        names = dict.fromkeys(plugin.name for plugin in installed if not plugin.builtin)
        if not names:
            raise ArtbenchError("No plugin is installed.", "Give a .py file or a package's folder to check.")
        return [target for name in names for target in find_targets(name) if not target.plugin.builtin]
    only = None
    plugins = [plugin for plugin in installed if reference in (plugin.name, plugin.package)]
    if not plugins and Path(reference).expanduser().is_dir():
        plugins = _in_folder(Path(reference).expanduser().resolve())
    if not plugins:
        plugins, only = plugins_for(reference)
    targets = [Target(plugin, reference, position, only) for position, plugin in enumerate(plugins)]
    if only and not any(any(target.specs()) for target in targets):
        known = [plugin.name for plugin in installed] + [each.name for each in offered(ModelSpec, plugins)[0]]
        remedy = "Give an installed plugin's name, a package's folder or a .py file."
        raise unknown_name("plugin, model or optimizer", reference, known, remedy)
    return targets


class _Project(BaseModel):
    """What matters of a pyproject.toml."""

    name: str = Field(validation_alias=AliasPath("project", "name"))
    version: str | None = Field(None, validation_alias=AliasPath("project", "version"))
    plugins: dict[str, str] = Field(
        min_length=1, validation_alias=AliasPath("project", "entry-points", ENTRY_POINT_GROUP)
    )


def _in_folder(folder: Path) -> list[Plugin]:
    """The plugins of a package that need not be installed."""
    remedy = f"It needs a [project.entry-points.{ENTRY_POINT_GROUP}] table, as `artbench plugin new` writes."
    project = read_toml(folder / "pyproject.toml", _Project, "project file of a plugin", remedy)
    sys.path[:0] = [str(root) for root in (folder / "src", folder) if str(root) not in sys.path]
    return [
        Plugin(name, project.name, project.version, EntryPoint(name, module, ENTRY_POINT_GROUP).load)
        for name, module in project.plugins.items()
    ]
