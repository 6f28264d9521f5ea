"""The page on which an anatomist sorts the errors of `wood evaluate`."""

from collections.abc import Mapping, Sequence

import pandas as pd

from timbercube.reports.pages import render
from timbercube.reports.tables import csv_bytes
from timbercube.reports.wood_identified import data_url

MAX_ERRORS = 400
MAX_PICTURES = 3
ERROR_TYPES = {
    "similar": "Between similar classes",
    "atypical": "An atypical specimen",
    "dissimilar": "Between dissimilar classes",
}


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
