"""The rows and files that `import` leaves out, each with its reason."""

from dataclasses import dataclass
from typing import Literal

Reason = Literal[
    "no_file_name",
    "file_not_found",
    "several_files",
    "no_label",
    "model_label",
    "several_values",
    "skipped_term",
    "conflicting_rows",
    "repeated_row",
    "rare_class",
    "damaged",
    "decision_without_image",
    "not_in_sheet",
]
REASONS: dict[Reason, str] = {
    "no_file_name": "The row names no file",
    "file_not_found": "No image has this name",
    "several_files": "The name fits several images",
    "no_label": "The row has no label",
    "model_label": "A model gave the label, and nobody reviewed it",
    "several_values": "The label cell holds several values",
    "skipped_term": "The term was named in --skip-term",
    "conflicting_rows": "Rows disagree about this image",
    "repeated_row": "The row repeats an earlier one",
    "rare_class": "The class is too rare to learn and test",
    "damaged": "The image is damaged",
    "decision_without_image": "A decision fits no single image",
    "not_in_sheet": "No row names this image",
}


@dataclass(frozen=True)
class Omission:
    reason: Reason
    row: int | None
    name: str
    detail: str = ""

    @property
    def example(self) -> str:
        place = ", ".join(filter(None, [f"row {self.row}" if self.row else "", self.name and f"'{self.name[:80]}'"]))
        return f"{place} ({self.detail[:200]})" if self.detail else place


class Account:
    """What was left out, and what else the user should know."""

    def __init__(self) -> None:
        self.omissions: list[Omission] = []
        self.notes: list[str] = []

    def omit(self, reason: Reason, row: int | None, name: str, detail: str = "") -> None:
        self.omissions.append(Omission(reason, row, name, detail))
