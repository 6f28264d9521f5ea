"""The pages of photographs: an identification's, most doubtful first, and an evaluation's errors to sort."""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from timbercube.reports.pages import render
from timbercube.reports.tables import csv_bytes
from timbercube.reports.wood_sentences import DIVIDED

PAGE_IMAGES = 50
MAX_IMAGES = 5_000
MAX_DECLARED = 200
MAX_ERRORS = 400
MAX_PICTURES = 3
ERROR_TYPES = {
    "similar": "Between similar classes",
    "atypical": "An atypical specimen",
    "dissimilar": "Between dissimilar classes",
}


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


def most_doubtful(images: pd.DataFrame, specimens: pd.DataFrame) -> pd.DataFrame:
    """The images to show: unsure ones, those of specimens that disagree, unreadable ones, then the rest."""
    disagree = images["specimen"].isin(specimens.query("disagree")["specimen"])
    tier = np.select([images["verdict"] == "unsure", disagree, images["verdict"] == "unreadable"], [0, 1, 2], 3)
    order = np.lexsort((-images["unfamiliarity"].fillna(0), images["probability1"].fillna(0), tier))
    # The probabilities of any other image only rank its candidates, and are not shown.
    calibrated = images["reason"].isin(["", DIVIDED])
    return images.assign(disagree=disagree, calibrated=calibrated).iloc[order[:MAX_IMAGES]]


def identified_pages(
    shown: pd.DataFrame, thumbnails: Mapping[int, bytes], examples: Mapping[str, bytes], **about: Any
) -> Iterator[tuple[str, bytes]]:
    """Each file's name in the run folder, and its content. `about` has the model, tables, counts and notes."""
    example_files = {name: f"report/example-{number:03}.jpg" for number, name in enumerate(examples)}
    yield from zip(example_files.values(), examples.values(), strict=True)
    pages = ["report.html", *(f"report/page-{number}.html" for number in range(2, -(-len(shown) // PAGE_IMAGES) + 1))]
    doubtful = []
    if (declared := about["tables"].get("declared")) is not None:
        ordered = declared.sort_values(["verdict", "p_value"], ascending=[False, True])
        doubtful = list(ordered.query("verdict != 'not_rejected'").head(MAX_DECLARED).itertuples())
    for number, page in enumerate(pages):
        rows = shown.iloc[number * PAGE_IMAGES : (number + 1) * PAGE_IMAGES]
        html = render(
            "wood_identified.html",
            shown=len(shown),
            declared=doubtful,
            rows=rows.fillna({"top3": ""}).itertuples(),
            thumbnails={at: data_url(thumbnails[at]) for at in rows.index if at in thumbnails},
            examples=example_files,
            pages=pages,
            number=number,
            root="../" if number else "",
            **about,
        )
        yield page, html.encode()


def errors_page(
    errors: pd.DataFrame, pictures: Mapping[str, Sequence[bytes]], examples: Mapping[str, bytes], notes: Sequence[str]
) -> str:
    """One file, so that it can be sent on. Each example is in it once, as a style."""
    shown = errors.head(MAX_ERRORS)
    named = sorted({*shown["label"], *shown["top1"]})
    # The page saves the sorting as CSV. Each line is written here, where users' text is made safe for a spreadsheet.
    lines = [csv_bytes(shown.iloc[[at]][["specimen", "label", "top1"]], header=False) for at in range(len(shown))]
    return render(
        "wood_errors.html",
        rows=zip(shown.itertuples(), (line.to_pybytes().decode().rstrip("\n") for line in lines), strict=True),
        shown=len(shown),
        total=len(errors),
        pictures={specimen: list(map(data_url, jpegs)) for specimen, jpegs in pictures.items()},
        numbers={name: number for number, name in enumerate(named)},
        examples=[data_url(examples[name]) for name in named],
        types=ERROR_TYPES,
        notes=notes,
    )
