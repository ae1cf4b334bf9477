"""`artbench list`: what can be run. Imports no torch."""

from dataclasses import dataclass

from artbench.base.progress import say
from artbench.plugins.contract import ModelSpec, OptimizerSpec
from artbench.plugins.registry import Found, Plugin, Spec, installed_plugins, name_clash, offered


@dataclass(frozen=True, kw_only=True)
class TaskEntry:
    name: str
    description: str
    samples: int | None
    classes: int | None
    licence: str
    synthetic: bool


@dataclass(frozen=True, kw_only=True)
class ModelEntry:
    name: str
    summary: str
    family: str
    weights: str | None
    revision: str | None
    licence: str | None
    trained_on: str | None
    sizes: tuple[int, ...] | None


@dataclass(frozen=True, kw_only=True)
class OptimizerEntry:
    name: str
    summary: str
    lr: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class PluginEntry:
    name: str
    package: str | None
    version: str | None
    models: list[str]
    optimizers: list[str]
    error: str | None


def list_tasks() -> list[TaskEntry]:
    """The built-in tasks."""
    from artbench.tasks.definition import builtin_tasks  # brings pydantic, which the other listings do without

    return [
        TaskEntry(
            name=task.name,
            description=task.description,
            samples=sum(task.pins.classes.values()) if task.pins else None,
            classes=len(task.pins.classes) if task.pins else None,
            licence=task.licence,
            synthetic=task.synthetic,
        )
        for task in builtin_tasks().values()
    ]


def list_models() -> list[ModelEntry]:
    """The models of every working plugin. Any `timm:` name works besides."""
    return [
        ModelEntry(
            name=model.name,
            summary=model.spec.summary,
            family=model.spec.family,
            weights=weights.source if (weights := model.spec.weights) else None,
            revision=weights.revision if weights else None,
            licence=weights.licence if weights else None,
            trained_on=weights.trained_on if weights else None,
            sizes=model.spec.preprocessing.sizes,
        )
        for model in _from_working_plugins(ModelSpec)
    ]


def list_optimizers() -> list[OptimizerEntry]:
    """The optimizers of every working plugin."""
    found = _from_working_plugins(OptimizerSpec)
    return [OptimizerEntry(name=each.name, summary=each.spec.summary, lr=dict(each.spec.lr)) for each in found]


def list_plugins() -> list[PluginEntry]:
    """Every installed plugin, with what it offers or why it is broken."""
    installed = installed_plugins()
    return [_describe(plugin, name_clash(plugin, installed)) for plugin in installed]


def _from_working_plugins(kind: type[Spec]) -> list[Found[Spec]]:
    installed = installed_plugins()
    reachable = [plugin for plugin in installed if plugin.builtin or plugin.name != installed[0].name]
    found, faults = offered(kind, reachable)
    for fault in faults:
        say(str(fault))
    return found


def _describe(plugin: Plugin, clash: str | None) -> PluginEntry:
    models, model_faults = offered(ModelSpec, [plugin])
    optimizers, optimizer_faults = offered(OptimizerSpec, [plugin])
    faults = [fault.cause for fault in model_faults + optimizer_faults] + ([clash] if clash else [])
    return PluginEntry(
        name=plugin.name,
        package=plugin.package,
        version=plugin.version,
        models=[each.name for each in models],
        optimizers=[each.name for each in optimizers],
        error=" ".join(dict.fromkeys(faults)) or None,
    )
