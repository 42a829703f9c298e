"""What the groups of verbs that make up `Study` share."""

from pathlib import Path

from seedwise.store.folder import Folder


class StudyBase:
    def __init__(self, path: str | Path) -> None:
        self._folder = Folder(path)

    @property
    def path(self) -> Path:
        """The study folder."""
        return self._folder.path

    def __repr__(self) -> str:
        return f"seedwise.open({str(self.path)!r})"
