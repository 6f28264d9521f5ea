"""Render HTML pages. Every value is escaped, so users' text stays text."""

from functools import cache
from typing import Any

import jinja2

from timbercube import __version__
from timbercube.reports import plain_words
from timbercube.reports.plain_words import counted, figure, percent, probability


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("timbercube.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, figure=figure, probability=probability, counted=counted)
    environment.filters["thousands"] = "{:,}".format
    environment.globals.update(version=__version__, words=plain_words)
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
