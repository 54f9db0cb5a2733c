"""What the docs point to exists: pages, headings, files of the repository, and log messages."""

import ast
import functools
import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs import pages
from tests.docs.pages import ROOT

FOLDERS = (".ci", ".github", "benchmarks", "config", "docker", "docs", "examples", "tests")
each_page = pytest.mark.parametrize("page", pages.PAGES, ids=pages.name_of)


def resolves(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return True
    target = (page.parent / unquote(parts.path)).resolve() if parts.path else page
    return target.exists() and (not parts.fragment or parts.fragment in pages.anchors(target))


@functools.cache
def repository():
    return [
        f"/{pages.name_of(path)}/"
        for folder in (*FOLDERS, "trunkline")
        for path in (ROOT / folder).rglob("*")
        if "__pycache__" not in path.parts
    ]


def missing_paths(text):
    """A path starts at the root. A Python file or a `folder/` may be named by its last parts."""
    for word in re.findall(r"(?<![\w./:$~@-])[\w.-]+/[\w./*-]*(?![\w./*$={-])", text):
        if word.split("/")[0] in (*FOLDERS, "trunkline"):
            if not any(ROOT.glob(word.rstrip("/"))):
                yield word
        elif re.fullmatch(r"[\w/]+(\.py|/)", word):
            ending = f"/{word.rstrip('/')}/"
            if not any(path.endswith(ending) for path in repository()):
                yield word


@each_page
def test_links_and_their_anchors_resolve(page):
    assert [link for link in pages.links(page) if not resolves(page, link)] == []


@each_page
def test_paths_in_backticks_and_in_commands_exist(page):
    texts = pages.code_spans(page) + [block.text for block in pages.blocks("sh", [page])]
    assert [path for text in texts for path in missing_paths(text)] == []


def test_a_dead_link_anchor_or_path_is_caught():
    readme = ROOT / "README.md"
    assert resolves(readme, "docs/guides/agents.md#tools")
    assert not resolves(readme, "docs/guides/agents.md#no-such-heading")
    assert not resolves(readme, "docs/agents.md")
    text = "python tests/gone.py agent/gone.py agent/api.py gone/ config/*.toml /v1/calls"
    assert list(missing_paths(text)) == ["tests/gone.py", "agent/gone.py", "gone/"]


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {(index.parent / urlsplit(link).path).resolve() for link in pages.links(index)}
    assert set(ROOT.glob("docs/*/**/*.md")) - listed == set()


def test_the_messages_that_troubleshooting_quotes_are_in_the_source():
    """They stand in curly quotes, with an ellipsis for whatever varies."""
    strings = "\n".join(
        node.value
        for file in ROOT.glob("trunkline/**/*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    page = (ROOT / "docs/guides/troubleshooting.md").read_text(encoding="utf-8")
    quotes = re.findall("“(.+?)”", " ".join(page.split()))
    parts = [part.strip() for quote in quotes for part in quote.split("…")]
    assert parts
    assert [part for part in parts if part not in strings] == []
