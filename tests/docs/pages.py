"""Finds the project's Markdown pages, and takes them apart."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md")],
)


@dataclass(frozen=True)
class Block:
    """A fenced block. One whose first line is a comment such as `# acme.toml` is that file."""

    page: Path
    line: int
    language: str
    text: str

    @property
    def file_name(self):
        found = re.match(r"# ([\w-]+\.(?:py|toml|yaml))\n", self.text)
        return found and found[1]

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(path):
    return str(path.relative_to(ROOT))


@functools.cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def blocks(language=None, pages=PAGES):
    return [
        Block(page, token.map[0] + 1, token.info, token.content)
        for page in pages
        for token in _tokens(page)
        if token.type == "fence" and language in (None, token.info)
    ]


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    """The targets of its links and images."""
    targets = (token.attrs.get("href") or token.attrs.get("src") for token in _inline(page))
    return list(filter(None, targets))


def anchors(page):
    """The ids that GitHub gives its headings."""
    tokens, found = _tokens(page), set()
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[at + 1].children)
            slug = anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{slug}-{repeats}"
            found.add(anchor)
    return found
