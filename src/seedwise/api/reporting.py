"""The report."""

from pathlib import Path

from seedwise.api.base import StudyBase


class ReportVerbs(StudyBase):
    def report(self, out: str | Path | None = None) -> Path:
        return self.path / "report.html"
