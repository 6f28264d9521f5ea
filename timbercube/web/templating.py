"""The server's own templates, escaped as those of the layers are."""

import jinja2

from timbercube.tiles import templating

templates = templating.templates.overlay(loader=jinja2.PackageLoader("timbercube.web"))
