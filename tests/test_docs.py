"""The manual's commands, links and names are those of the product."""

import re
import shlex

import pytest
import typer

import artbench
from artbench.cli.main import app
from support import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
ROOT = typer.main.get_command(app)


def commands_in(page):
    blocks = re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    found = [re.match(r" *(?:\w+=\S+ )*(?:\S*/)?artbench (.*?)(?: [>|&].*)?$", line) for line in lines]
    return [shlex.split(match[1], comments=True) for match in found if match]


def resolve(words):
    command, path = ROOT, []
    while hasattr(command, "commands") and not words[len(path)].startswith("-"):
        path.append(words[len(path)])
        command = command.commands[path[-1]]
    return command, path


def leaves(command, path=()):
    if not hasattr(command, "commands"):
        return {path}
    return {leaf for name, child in command.commands.items() for leaf in leaves(child, (*path, name))}


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands_in(page)], ids=" ".join)
def test_a_documented_command_parses(words):
    command, path = resolve(words)
    context = command.make_context("artbench", words[len(path) :])
    assert not context.args


def test_every_command_is_shown_in_the_manual():
    shown = {tuple(resolve(words)[1]) for page in PAGES for words in commands_in(page)}
    assert leaves(ROOT) - shown == set()


def test_every_public_function_is_in_the_api_page():
    page = (REPOSITORY / "docs" / "api.md").read_text()
    assert [name for name in artbench.__all__ if name.islower() and name != "hookimpl" and f"`{name}" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings]
