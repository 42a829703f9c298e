"""The tree stays easy to find one's way in. import-linter holds the order of its packages."""

import re
from collections import Counter
from pathlib import Path

import pytest
from support.reference import PAGES

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src/seedwise"


def test_the_tests_folders_mirror_the_packages():
    folders = {test.parent.relative_to(ROOT / "tests") for test in ROOT.glob("tests/**/test_*.py")}
    assert {folder for folder in folders if not (SOURCE / folder).is_dir()} == {Path("release")}


def test_no_two_classes_have_one_name():
    texts = (file.read_text(encoding="utf-8") for file in SOURCE.rglob("*.py"))
    names = Counter(name for text in texts for name in re.findall(r"^class _?(\w+)", text, re.M))
    assert [name for name, times in names.items() if times > 1] == []


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_up_to_date(name):
    assert (ROOT / "docs" / name).read_text(encoding="utf-8") == PAGES[name](), "run `make docs`"


MANUAL = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


def anchors(page):
    """The page's headings, as GitHub turns them into anchors."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Yield the file and the anchor of each link within the project."""
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def test_every_link_and_anchor_of_the_manual_resolves():
    broken = [
        f"{page.name}: {file.name}#{anchor}"
        for page in MANUAL
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_every_page_is_linked_from_the_readme_or_the_contributors_index():
    indexes = [ROOT / "README.md", ROOT / "docs/contributing/development.md"]
    assert set(MANUAL) - {file for page in indexes for file, _ in links(page)} <= set(indexes)


def test_the_manual_names_only_files_that_exist():
    named = {file for page in MANUAL for file in re.findall(r"`(\w+/[\w/]+\.py)`", prose(page))}
    assert [file for file in named if not (SOURCE / file).exists() | (ROOT / file).exists()] == []
