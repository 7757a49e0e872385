"""The manual's links lead somewhere, and so do the code's mentions of it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))
SOURCES = ("benchmarks", "deploy", "matchmaking", "poolweb", "static", "templates", "tests")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for link in re.findall(r"\]\(([^):\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        yield link, (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{page.name}: {link}"
        for page in (README, *PAGES)
        for link, target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_reaches_every_page():
    assert PAGES
    assert {page.resolve() for page in PAGES} <= {target for _, target, _ in links(README)}


def test_every_page_that_the_code_names_exists():
    files = [*ROOT.glob("*"), *(file for name in SOURCES for file in (ROOT / name).rglob("*"))]
    missing = [
        f"{file.name}: {name}"
        for file in files
        if file.suffix in (".py", ".html", ".js", ".toml", ".txt", ".yml", ".service")
        for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text(errors="replace"))
        if not (ROOT / name).exists()
    ]
    assert missing == []
