"""What `make docs` runs, from the top of the repository."""

from pathlib import Path

from support.reference import PAGES

for name, page in PAGES.items():
    Path("docs", name).write_text(page(), encoding="utf-8")
