"""`artbench plugin new`: a package to start from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from string import Template

from artbench.base.errors import ArtbenchError
from artbench.base.files import require_replaceable, write_atomically

TEMPLATES = Path(__file__).with_name("template")
PLACES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "hooks.py": "src/$module/__init__.py",
    "network.py": "src/$module/network.py",
    "optimizer.py": "src/$module/optimizer.py",
    "test.py": "tests/test_$module.py",
}
NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
MAX_NAME_LENGTH = 40
# artbench installs modules of these names itself.
RESERVED_MODULES = ("artbench_zoo", "artbench_tasks", "artbench_leaderboard")


@dataclass(frozen=True, kw_only=True)
class NewPlugin:
    name: str
    package: str
    path: Path
    files: list[str]
    model: str
    optimizer: str


def new_plugin(name: str, *, out: str | os.PathLike[str] | None = None) -> NewPlugin:
    """Write an installable package with a model, an optimizer and a test into `out`, by default `./NAME`."""
    if not NAME.fullmatch(name) or len(name) > MAX_NAME_LENGTH:
        raise ArtbenchError(
            f"{name!r} cannot be a plugin's name.",
            f"Use up to {MAX_NAME_LENGTH} lower-case letters, digits and hyphens, a letter first, such as my-net.",
        )
    stem = name.replace("_", "-").removeprefix("artbench-")
    words = {"name": name, "package": f"artbench-{stem}", "module": f"artbench_{stem.replace('-', '_')}"}
    if words["module"] in RESERVED_MODULES:
        raise ArtbenchError(f"The name {name!r} belongs to artbench itself.", "Choose another.")
    folder = Path(name if out is None else out).expanduser()
    files = {Template(place).substitute(words): template for template, place in PLACES.items()}
    require_replaceable([folder], is_earlier_output=Path.is_dir)
    require_replaceable(folder / file for file in files)
    for file, template in files.items():
        text = (TEMPLATES / f"{template}.in").read_text(encoding="utf-8")
        write_atomically(folder / file, Template(text).substitute(words))
    return NewPlugin(
        name=name,
        package=words["package"],
        path=folder,
        files=list(files),
        model=f"{name}/texture",
        optimizer=f"{name}/signum",
    )
