"""The results of `wood identify` and `wood evaluate`, read from their folder."""

import io
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from timbercube.runs.folder import read_record
from timbercube.runs.record import RunRecord
from timbercube.storage import read_bytes

_TEXT = ("path", "specimen", "sample_id", "label", "declared", "level", "top1", "top2", "top3", "plausible", "reason")


def read_result(url: str) -> pd.DataFrame:
    """One of our tables, with ids such as 007 and NA kept as text."""
    types = dict.fromkeys((*_TEXT, "sha256", "type", "camera", "wood"), "str")
    table = pd.read_csv(io.BytesIO(read_bytes(url)), dtype=types, keep_default_na=False, na_values=[""])
    return table.fillna(dict.fromkeys(types, ""))


@dataclass(frozen=True)
class _Run:
    url: str

    @cached_property
    def record(self) -> RunRecord:
        return read_record(self.url)

    @property
    def notes(self) -> list[str]:
        return self.record.notes

    @cached_property
    def images(self) -> pd.DataFrame:
        return read_result(f"{self.url}/images.csv")

    @cached_property
    def specimens(self) -> pd.DataFrame:
        return read_result(f"{self.url}/specimens.csv")


class Identification(_Run):
    @cached_property
    def declared(self) -> pd.DataFrame | None:
        return read_result(f"{self.url}/declared.csv") if "declared.csv" in self.record.outputs else None


class WoodEvaluation(_Run):
    @cached_property
    def metrics(self) -> dict[str, Any]:
        return json.loads(read_bytes(f"{self.url}/metrics.json"))

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Specimens, by their label (rows) and their top one (columns)."""
        return read_result(f"{self.url}/confusion.csv").set_index("label")

    @cached_property
    def errors(self) -> pd.DataFrame:
        return read_result(f"{self.url}/errors.csv")
