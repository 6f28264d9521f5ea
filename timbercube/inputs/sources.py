"""Gather a job's inputs, given as paths or as objects in memory, with what its record says of them."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import pandas as pd

from timbercube.inputs.plots import fetch_plots
from timbercube.inputs.tables import TABLE_SUFFIXES
from timbercube.locations import Location
from timbercube.storage import InputFile, checksums, fetch

TableInput: TypeAlias = Location | pd.DataFrame
PlotInput: TypeAlias = Location | Sequence[Location] | pd.DataFrame | pd.Series | dict[str, Any]


@dataclass(frozen=True)
class Gathered:
    """`source` is what the readers take, or None if nothing was given."""

    source: Any
    record: list[dict[str, str]]


def gather_table(given: TableInput | None, suffixes: Sequence[str] = TABLE_SUFFIXES) -> Gathered:
    if given is None or isinstance(given, pd.DataFrame):
        return _in_memory(given)
    files = fetch(given, suffixes)
    return Gathered(files, checksums(files))


def gather_manifest(given: TableInput | None) -> Gathered:
    """Tables, or TRACES statements."""
    return gather_table(given, (*TABLE_SUFFIXES, ".xml"))


def gather_plots(given: PlotInput | None) -> Gathered:
    if given is None or isinstance(given, pd.DataFrame | pd.Series | dict):
        return _in_memory(given)
    locations = [given] if isinstance(given, str | os.PathLike) else given
    files = _named_apart(list({file.url: file for each in locations for file in fetch_plots(each)}.values()))
    return Gathered(files or None, checksums(files))


def _named_apart(files: list[InputFile]) -> list[InputFile]:
    """Two suppliers' `plots.geojson` are two files, so each keeps enough of its path to tell them apart."""
    while shared := {name for name, count in Counter(file.name for file in files).items() if count > 1}:
        files = [
            replace(file, name="/".join(file.url.split("/")[-file.name.count("/") - 2 :]))
            if file.name in shared
            else file
            for file in files
        ]
    return files


def _in_memory(given: pd.DataFrame | pd.Series | dict[str, Any] | None) -> Gathered:
    if given is None:
        return Gathered(None, [])
    if isinstance(given, dict):
        content = json.dumps(given, default=str).encode()
    else:
        plain = pd.DataFrame(given.to_wkb() if hasattr(given, "to_wkb") else given)
        content = repr([*plain.columns, str(getattr(given, "crs", ""))]).encode() + _row_hashes(plain)
    return Gathered(given, [{"name": "given in memory", "url": "", "sha256": hashlib.sha256(content).hexdigest()}])


def _row_hashes(table: pd.DataFrame) -> bytes:
    try:
        hashes = pd.util.hash_pandas_object(table, categorize=False)
    except (TypeError, ValueError):
        # pandas cannot hash a cell that holds a list or a dictionary.
        hashes = pd.util.hash_pandas_object(table.map(repr), categorize=False)
    return hashes.to_numpy().tobytes()
