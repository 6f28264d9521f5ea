"""The pages of `wood identify`: each photograph beside its candidates' examples, most doubtful first."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from timbercube.reports.pages import render

PAGE_IMAGES = 50
MAX_IMAGES = 5_000
MAX_DECLARED = 200


@dataclass(frozen=True)
class AboutModel:
    id: str
    classes: Sequence[str]
    simulated: bool


@dataclass(frozen=True)
class IdentifiedTables:
    images: pd.DataFrame
    specimens: pd.DataFrame
    declared: pd.DataFrame | None
    model: AboutModel
    notes: Sequence[str]

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"images": self.images, "specimens": self.specimens, "declared": self.declared}
        return {name: table for name, table in tables.items() if table is not None}


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def most_doubtful(results: IdentifiedTables) -> pd.DataFrame:
    """The images to show: unsure ones, those of specimens that disagree, unreadable ones, then the rest."""
    images = results.images
    disagree = images["specimen"].isin(results.specimens.query("disagree")["specimen"])
    tier = np.select([images["verdict"] == "unsure", disagree, images["verdict"] == "unreadable"], [0, 1, 2], 3)
    unfamiliarity = images["unfamiliarity"].fillna(0)
    order = np.lexsort((-unfamiliarity, images["probability1"].fillna(0), tier))
    return images.assign(disagree=disagree).iloc[order[:MAX_IMAGES]]


def files(
    results: IdentifiedTables, shown: pd.DataFrame, thumbnails: Mapping[int, bytes], examples: Sequence[bytes]
) -> Iterator[tuple[str, bytes]]:
    """Each file's name in the run folder, and its content."""
    example_files = {name: f"report/example-{number:03}.jpg" for number, name in enumerate(results.model.classes)}
    yield from zip(example_files.values(), examples, strict=True)
    count = -(-len(shown) // PAGE_IMAGES)
    pages = ["report.html", *(f"report/page-{number}.html" for number in range(2, count + 1))]
    counts = {name: table["verdict"].value_counts().to_dict() for name, table in results.tables().items()}
    for number, page in enumerate(pages):
        rows = shown.iloc[number * PAGE_IMAGES : (number + 1) * PAGE_IMAGES]
        html = render(
            "wood_identified.html",
            results=results,
            counts=counts,
            shown=len(shown),
            declared=[] if number else _doubtful_declarations(results.declared),
            rows=rows.fillna({"top3": ""}).itertuples(),
            thumbnails={at: data_url(thumbnails[at]) for at in rows.index if at in thumbnails},
            examples=example_files,
            pages=pages,
            number=number,
            root="../" if number else "",
        )
        yield page, html.encode()


def _doubtful_declarations(declared: pd.DataFrame | None) -> list[Any]:
    if declared is None:
        return []
    doubtful = declared.query("verdict != 'not_rejected'").sort_values(["verdict", "p_value"], ascending=[False, True])
    return list(doubtful.head(MAX_DECLARED).itertuples())
