"""The templates of legends and QGIS files. Every value is escaped, so users' text stays text."""

import jinja2

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("timbercube.tiles"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
