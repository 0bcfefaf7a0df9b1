"""The manual stays short, and agrees with the command line and the source tree."""

import argparse
import re
import shlex
from pathlib import Path

import pytest

from nemo2onnx.cli.main import parser

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MOST_WORDS = 9000
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
OPTION = re.compile(r"--[a-z][a-z-]*")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def links(page):
    """Return the page's relative links, each as a path and an anchor."""
    targets = [target.partition("#") for target in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def shell_commands(page):
    """Yield the words of each simple command in the page's shell blocks."""
    blocks = [body for language, body in CODE_BLOCK.findall(page.read_text("utf-8")) if language == "sh"]
    for line in "".join(blocks).replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in lexer:
            if word in ("&&", "||", "|", ";"):
                yield words
                words = []
            else:
                words.append(word)
        yield words


def options_of(command):
    return {option for action in command._actions for option in action.option_strings if option.startswith("--")}


@pytest.mark.parametrize("page", [*MANUAL, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_readme_links_every_page():
    readme, *pages = MANUAL
    assert {page.resolve() for page in pages} <= {path for path, _ in links(readme)}


def test_every_command_in_a_shell_block_parses():
    commands = [words for page in MANUAL for words in shell_commands(page) if words]
    ours = [words for words in commands if Path(words[0]).name == "nemo2onnx"]
    assert ours
    for words in ours:
        try:
            parser().parse_args(words[1:])
        except SystemExit as stop:  # `--version` and `--help` exit with 0.
            assert stop.code == 0, shlex.join(words)


def test_the_reference_names_every_command_and_option_and_no_others():
    root = parser()
    commands = next(action.choices for action in root._actions if isinstance(action, argparse._SubParsersAction))
    introduction, *sections = prose(ROOT / "docs/commands.md").split("\n### `")
    common = set(OPTION.findall(introduction))
    assert common == options_of(root)
    documented = {re.match(r"[\w-]+", section)[0]: set(OPTION.findall(section)) for section in sections}
    assert documented == {name: options_of(command) - common for name, command in commands.items()}


def test_every_path_in_the_code_map_exists():
    names = re.findall(r"`([\w./-]+)`", prose(ROOT / "docs/code.md"))
    paths = [name for name in names if "/" in name or name.endswith((".py", ".yaml"))]
    assert paths
    assert [path for path in paths if not any((base / path).exists() for base in (ROOT / "src/nemo2onnx", ROOT))] == []


def test_the_manual_keeps_to_its_word_limit():
    assert sum(len(page.read_text("utf-8").split()) for page in MANUAL) <= MOST_WORDS
