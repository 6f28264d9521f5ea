"""Render HTML pages. Every value is escaped, so users' text stays text."""

import math
from functools import cache
from typing import Any

import jinja2

from timbercube import __version__


def percent(share: float | None) -> str:
    if share is None or math.isnan(share):
        return "–"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


def figure(value: float | None, digits: int = 3) -> str:
    """A number to a few significant digits, in plain notation unless it is tiny or huge."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("timbercube.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=percent, figure=figure, thousands="{:,}".format)
    environment.globals["version"] = __version__
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)
