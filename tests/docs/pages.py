"""The project's Markdown pages, taken apart into blocks, links and headings."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PATTERNS = "README.md", "CHANGELOG.md", "docs/**/*.md", "benchmarks/**/*.md"
PAGES = sorted(path.relative_to(ROOT).as_posix() for pattern in PATTERNS for path in ROOT.glob(pattern))


@dataclass(frozen=True)
class Block:
    place: str  # such as docs/ppo.md#settings
    language: str  # An indented block counts as sh.
    text: str

    @property
    def file(self):
        """The file that its first line names, as in `# config.yaml`."""
        named = re.match(r"# (\S+\.(?:py|yaml|toml))\n", self.text)
        return named and named[1]

    @property
    def commands(self):
        if self.language not in ("sh", "powershell"):
            return []
        commands = (command.strip() for command in re.split(r"\n|&&", self.text.replace("\\\n", "")))
        return [command for command in commands if command and not command.startswith("#")]


@dataclass(frozen=True)
class Page:
    blocks: list[Block]
    anchors: list[str]
    links: list[str]  # of images too
    spans: list[str]  # code within a sentence


@cache
def read_page(name):
    page, heading = Page([], [], [], []), False
    for token in MarkdownIt().enable("table").parse((ROOT / name).read_text("utf-8")):
        if heading:  # as GitHub makes them
            page.anchors.append(re.sub(r"[^\w\- ]", "", token.content.lower()).replace(" ", "-"))
        heading = token.type == "heading_open"
        if token.type in ("fence", "code_block"):
            language = token.info if token.type == "fence" else "sh"
            page.blocks.append(Block(f"{name}#{page.anchors[-1]}", language, token.content))
        for part in token.children or ():
            if link := part.attrs.get("href") or part.attrs.get("src"):
                page.links.append(link)
            elif part.type == "code_inline":
                page.spans.append(part.content)
    return page


def write_files(name):
    """Writes the files that a page shows into the working directory, and returns their paths."""
    files = [block for block in read_page(name).blocks if block.file]
    assert len({block.file for block in files}) == len(files), f"{name} shows two files of one name"
    for block in files:
        Path(block.file).parent.mkdir(exist_ok=True)
        Path(block.file).write_text(block.text, "utf-8")
    return [Path(block.file) for block in files]
