"""Every link between the documents leads somewhere, and so does every page that the code names."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / name for name in ("README.md", "WORKSPACE.md", "CHANGELOG.md")),
    *sorted((ROOT / "docs").rglob("*.md")),
]
SOURCES = ("sumlab", "pgen_jax", "pegasus_gsg", "sumlab_zoo", "experiments", "benchmarks", "parity")


def prose(page):
    """A page without its code blocks, where a comment would pass for a heading."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def broken_links(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in links if "://" not in link and not leads_somewhere(link, page)]


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The paper's `cpu` scale\n```sh\n# Comment\n[code](c.md)\n```\n"
        "[`a`](a.md#the-papers-cpu-scale) [b](b.md) [c](#comment) [d](https://example.org)\n"
    )
    assert broken_links(page) == ["b.md", "#comment"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_relative_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_every_page_that_the_source_names_exists():
    files = [path for name in SOURCES for path in (ROOT / name).rglob("*")]
    named = {
        (path.relative_to(ROOT).as_posix(), link)
        for path in files
        if path.suffix in (".py", ".toml", ".j2")
        # A name in capitals or with a wildcard stands for many files, and is matched up to that.
        for link in re.findall(
            r"(?<![\w/])docs/(?:[a-z_-]+/)*(?:(?:README|[a-z_-]+)\.\w+(?:#[\w-]+)?)?",
            path.read_text(encoding="utf-8"),
        )
    }
    assert named
    assert sorted(pair for pair in named if not leads_somewhere(pair[1], ROOT / "README.md")) == []


def test_the_readme_links_to_every_page_of_the_manual():
    readme = prose(ROOT / "README.md")
    assert [page for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []
