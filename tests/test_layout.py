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


def test_the_manual_names_only_files_that_exist():
    missing = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        text = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.S)
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            missing += [] if (page.parent / link).exists() else [link]
        for file in re.findall(r"`(\w+/[\w/]+\.py)`", text):
            missing += [] if (SOURCE / file).exists() or (ROOT / file).exists() else [file]
    assert missing == []
