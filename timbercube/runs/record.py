"""A run's record, as `run.json` holds it."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

FORMAT_VERSION = 3


@dataclass(frozen=True)
class RunRecord:
    """What was asked, of which inputs, and what came of it. The fields from `finished` on are set when the run ends."""

    format_version: int
    key: str
    version: str
    job: str
    options: dict[str, Any]
    inputs: dict[str, Any]
    outputs: list[str]
    finished: str = ""
    url: str = ""
    samples: int = 0
    tables: dict[str, list[str]] = field(default_factory=dict)  # each public table's columns
    parts: dict[str, int] = field(default_factory=dict)  # how many parts each stored table has
    columns: dict[str, Any] = field(default_factory=dict)  # the headers that were used and ignored
    notes: list[str] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)  # what only one job records

    @classmethod
    def parse(cls, content: bytes) -> Self | None:
        """None if the content is not a record."""
        try:
            stored = json.loads(content)
            return cls(
                **{each.name: stored.pop(each.name) for each in fields(cls) if each.name in stored}, details=stored
            )
        except (ValueError, TypeError, AttributeError):
            return None

    def adding(self, **found: Any) -> Self:
        """A copy with more filled in. Names that are not fields go into `details`."""
        own = {each.name: found.pop(each.name) for each in fields(self) if each.name in found}
        return replace(self, **own, details=self.details | found)

    def encode(self) -> bytes:
        stored = asdict(self)
        details = stored.pop("details")
        return json.dumps(stored | details, indent=1, ensure_ascii=False).encode()
