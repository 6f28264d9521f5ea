"""Messages name options and paths. The server's users know the fields of a form, and their files' names."""

import re
from typing import Any

# What the form calls each option. static/fields.js has the same labels.
FIELD_LABELS = {
    "--alpha": "Alpha",
    "--bridge": "Bridge",
    "--budget": "Budget",
    "--columns": "Column meanings",
    "--comparable-labs": "Comparable labs",
    "--lab": "Lab",
    "--manifest": "Manifest",
    "--plots": "Plot files",
    "--regions": "Regions",
    "--watch": "Origins to watch",
}
# Only these entries of an answer hold the product's own sentences. Ids, names and reviewers' notes stay as they are.
_SENTENCES = {"detail", "error", "fault", "finding", "flags", "notes", "problems", "reason", "why"}
_OPTION = re.compile(rf"(?:\b(?P<verb>[Pp]ass) )?(?<![\w-])(?P<option>{'|'.join(FIELD_LABELS)})(?![\w-])")


def in_form_words(message: str) -> str:
    """
    >>> in_form_words("Pass --bridge, or say so with --columns.")
    'Use “Bridge”, or say so with “Column meanings”.'
    """

    def field(match: re.Match[str]) -> str:
        verb = {"Pass": "Use ", "pass": "use ", None: ""}[match["verb"]]
        return f"{verb}“{FIELD_LABELS[match['option']]}”"

    return _OPTION.sub(field, message)


def without_folders(message: str, root: str) -> str:
    """Leave only the names of files that lie below `root`, which is the store or an upload's scratch folder.

    >>> without_folders("/store/acme-1/batches/7/inputs/plots/a.kml is empty.", "/store")
    'a.kml is empty.'
    """
    return re.sub(rf"{re.escape(root)}(/[\w-]+/batches/[\w-]+(/inputs)?)?(/\w+/|/)?", "", message)


def reworded(content: Any, key: str = "") -> Any:
    """A JSON answer with its sentences `in_form_words`. `key` is the name under which `content` stands."""
    if isinstance(content, dict):
        return {name: reworded(value, name) for name, value in content.items()}
    if isinstance(content, list):
        return [reworded(value, key) for value in content]
    return in_form_words(content) if isinstance(content, str) and key in _SENTENCES else content
