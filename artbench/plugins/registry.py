"""Finds models and optimizers in plugins. Each plugin loads under its own guard, and only when it is needed."""

import importlib.metadata
import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

import pluggy

from artbench.base.digests import content_digest, digest_of
from artbench.base.errors import ArtbenchError, unknown_name
from artbench.plugins import contract
from artbench.plugins.blame import blamed_on
from artbench.plugins.contract import ENTRY_POINT_GROUP, LIBRARY_PREFIXES, ModelSpec, OptimizerSpec
from artbench.plugins.local_code import local_imports, python_files

Spec = TypeVar("Spec", ModelSpec, OptimizerSpec)

KINDS = {ModelSpec: "model", OptimizerSpec: "optimizer"}
HOOKS = {kind: f"artbench_{noun}s" for kind, noun in KINDS.items()}
# Such a name fetches settings and tensors for a library's own classes, so a stranger's file may give it.
CODELESS_NAME = re.compile(r"(hf:\w[\w.-]*/\w[\w.-]*|open_clip:\w[\w.-]*(/\w[\w.-]*)?)(@[\w./-]+)?")


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str | None
    """None for a plugin that is a single file."""
    version: str | None
    load: Callable[[], ModuleType]

    @property
    def builtin(self) -> bool:
        return self.package == "artbench"

    @cached_property
    def module(self) -> ModuleType:
        with self._guard():
            return self.load()

    @cached_property
    def source_digest(self) -> str:
        """Covers the code itself, since a version number stays the same while its author edits."""
        module = inspect.getmodule(self.module) or self.module
        top = sys.modules[module.__name__.partition(".")[0]]
        own = python_files(getattr(top, "__path__", None) or [top.__file__ or ""])
        imported = [] if self.builtin else local_imports(own).values()
        digests = [content_digest(file) for file in dict.fromkeys(chain(own, *imported))]
        return digests[0] if len(digests) == 1 else digest_of(digests)

    def specs(self, kind: type[Spec], requested: str | None = None) -> list[Spec]:
        with self._guard():
            hook = getattr(self._hooks, HOOKS[kind])
            if not hook.get_hookimpls():
                return []
            [returned] = hook(requested=requested) or [None]  # pluggy drops a None
            listed = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str)
            specs: list[Any] = list(returned) if listed else []
            if wrong := [spec for spec in specs if not isinstance(spec, kind)] if listed else [returned]:
                got = f"{'one that holds ' if listed else ''}{type(wrong[0]).__name__}"
                raise TypeError(f"{hook.name} must return a list of {kind.__name__}, not {got}")
            if repeated := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
                raise ValueError(f"{hook.name} returns the name {repeated[0]!r} more than once")
        return specs

    @cached_property
    def _hooks(self) -> pluggy.HookRelay:
        manager = pluggy.PluginManager(ENTRY_POINT_GROUP)
        manager.add_hookspecs(contract)
        manager.register(self.module, self.name)
        marked = {hook.name for hook in manager.get_hookcallers(self.module) or ()}
        names = " and ".join(HOOKS.values())
        if misspelt := marked - set(HOOKS.values()):
            raise NameError(f"there is no hook named {min(misspelt)}; the hooks are {names}")
        if unmarked := [name for name in HOOKS.values() if hasattr(self.module, name) and name not in marked]:
            raise TypeError(f"{unmarked[0]} needs the decorator @artbench.hookimpl")
        if not marked:
            raise NameError(f"it has no function marked @artbench.hookimpl; the hooks are {names}")
        return manager.hook

    def full_name(self, name: str) -> str:
        """What a user types for one of this plugin's specs. Only built-ins have bare names."""
        if self.builtin:
            return name
        return f"{self.name}/{name}" if self.package else f"./{self.name}:{name}"

    def _guard(self) -> AbstractContextManager[None]:
        if self.builtin:
            return nullcontext()
        if self.package is None:
            return blamed_on(f"The plugin {self.name!r} is broken", "Mend the file; docs/plugins.md has an example.")
        return blamed_on(f"The plugin {self.name!r} is broken", f"Mend, update or uninstall {self.package}.")


@dataclass(frozen=True)
class Found(Generic[Spec]):
    spec: Spec
    plugin: Plugin

    @property
    def name(self) -> str:
        return self.plugin.full_name(self.spec.name)

    def answers_to(self, name: str) -> bool:
        return name == self.spec.name or name in self.spec.aliases


def installed_plugins() -> list[Plugin]:
    """The built-in plugin first. Nothing is loaded yet."""
    plugins = [
        Plugin(entry.name, entry.dist.name, entry.dist.version, entry.load)
        for entry in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
        if entry.dist
    ]
    return sorted(plugins, key=lambda plugin: (not plugin.builtin, plugin.name, plugin.package))


@cache
def builtin_specs(kind: type[Spec]) -> dict[str, Spec]:
    """By each of their names. They are plain data, and no other plugin is loaded."""
    specs = installed_plugins()[0].specs(kind)
    return {spec.name: spec for spec in specs} | {alias: spec for spec in specs for alias in spec.aliases}


def name_clash(plugin: Plugin, installed: Iterable[Plugin]) -> str | None:
    """What is wrong if another package has this plugin's name. The built-in plugin keeps its own."""
    others = [str(each.package) for each in installed if each.name == plugin.name and each.package != plugin.package]
    if plugin.builtin or not others:
        return None
    return f"The plugin name {plugin.name!r} is also used by the package {' and '.join(others)}."


def file_plugin(path: Path) -> Plugin:
    if not path.is_file():
        raise ArtbenchError(f"There is no file {path}.", "Check the path of the plugin file.")
    return Plugin(path.name, None, None, partial(_import_file, path.resolve()))


def _import_file(path: Path) -> ModuleType:
    module = ModuleType(f"artbench_file_{digest_of(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    # The modules beside it may have been edited too, if this process is a notebook's.
    beside = {name for name, files in local_imports([path]).items() if path.parent in files[0].parents[:2]}
    for name in [name for name in sys.modules if name.partition(".")[0] in beside]:
        del sys.modules[name]
    # Compiled afresh: cached bytecode misses an edit that keeps the size and falls in the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def find_model(name: str) -> Found[ModelSpec]:
    return _find(ModelSpec, name)


def find_optimizer(name: str) -> Found[OptimizerSpec]:
    return _find(OptimizerSpec, name)


def pinned_name(name: str, revision: str | None) -> str | None:
    """The name of a recorded `hf:` or `open_clip:` model at its recorded commit. None for any other model."""
    pinned = f"{name.partition('@')[0]}@{revision}" if revision else name
    return pinned if CODELESS_NAME.fullmatch(pinned) else None


def library_versions(packages: Iterable[str]) -> dict[str, str]:
    try:
        return {package: importlib.metadata.version(package) for package in packages}
    except importlib.metadata.PackageNotFoundError as error:
        raise ArtbenchError(
            f"This run needs {error.name}, which is not installed.", f"Install it with `pip install {error.name}`."
        ) from error


def offered(
    kind: type[Spec], plugins: Iterable[Plugin], requested: str | None = None
) -> tuple[list[Found[Spec]], list[ArtbenchError]]:
    """The specs of those plugins that work, and the faults of the others."""
    found: list[Found[Spec]] = []
    faults = []
    for plugin in plugins:
        try:
            found += [Found(spec, plugin) for spec in plugin.specs(kind, requested)]
        except ArtbenchError as error:
            faults.append(error)
    return found, faults


def _find(kind: type[Spec], name: str) -> Found[Spec]:
    plugins, wanted = plugins_for(name)
    found, faults = offered(kind, plugins, wanted)
    matches = [each for each in found if wanted is None or each.answers_to(wanted)]
    if len(matches) == 1:
        return matches[0]
    if faults:
        raise faults[0]
    known = [each.name for each in found]
    if wanted is None:
        raise ArtbenchError(
            f"{name} defines {len(found)} {KINDS[kind]}s.",
            f"Pick one: {', '.join(known)}." if known else f"Add the hook {HOOKS[kind]} to it.",
        )
    if matches:
        packages = " and ".join(str(each.plugin.package) for each in matches)
        raise ArtbenchError(f"The packages {packages} each offer {name}.", "Uninstall all but one.")
    if plugins[0].builtin:  # the plugin's part of the name may have been left out
        elsewhere, _ = offered(kind, installed_plugins()[1:])
        known += [other.name for other in elsewhere]
    raise unknown_name(KINDS[kind], name, known, f"`artbench list {KINDS[kind]}s` shows them all.")


def plugins_for(name: str) -> tuple[list[Plugin], str | None]:
    """The plugins that a name points into (one, unless packages share a name), and the name within them."""
    if name.startswith(LIBRARY_PREFIXES):
        return installed_plugins()[:1], name
    if name.endswith(".py"):
        return [file_plugin(Path(name).expanduser())], None
    if ".py:" in name:
        file, _, inner = name.rpartition(".py:")
        return [file_plugin(Path(f"{file}.py").expanduser())], inner
    builtin, *others = installed_plugins()
    prefix, slash, inner = name.partition("/")
    if not slash:
        return [builtin], name
    if prefix == builtin.name:
        return [builtin], inner
    if named := [plugin for plugin in others if plugin.name == prefix]:
        return named, inner
    raise unknown_name(
        "plugin",
        prefix,
        [plugin.name for plugin in others],
        "`artbench list plugins` shows them all. A plugin file's name ends in .py, and a model on the Hub is "
        "hf:ORG/REPO, or timm:hf-hub:ORG/REPO if it is timm's.",
    )
