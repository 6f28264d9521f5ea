"""Claimed plots as a GeoPackage that QGIS opens coloured by verdict."""

import numpy as np
import pyarrow as pa
from pyogrio.raw import write

from timbercube.locations import Location
from timbercube.reports.pages import render
from timbercube.storage import writing

LAYER = "plots"
FIELDS = [
    "file",
    "plot_id",
    "kind",
    "shipment_id",
    "supplier",
    "verdict",
    "lowest_p_value",
    "samples",
    "rejected_samples",
    "area_ha",
    "reason",
    "flags",
]
COLOURS = {"rejected": "198,47,37", "not_assessed": "224,161,0", "not_rejected": "68,128,184"}


def write_geopackage(location: Location, plots: pa.Table) -> None:
    shapes = {"layer": LAYER, "geometry_type": "MultiPolygon", "promote_to_multi": True, "crs": "EPSG:4326"}
    # QGIS applies the default style that it finds in a table of this name and shape.
    style = {"f_table_catalog": "", "f_table_schema": "", "f_table_name": LAYER, "f_geometry_column": "geom"}
    style |= {"styleName": "verdict", "styleQML": render("verdicts.qml", colours=COLOURS), "styleSLD": ""}
    style |= dict.fromkeys(["description", "owner", "ui", "update_time"], "")
    columns = [*(np.array([value], object) for value in style.values()), np.array([True])]
    with writing(location) as draft:
        fields = [plots[name].to_numpy() for name in FIELDS]
        # The long-term releases of QGIS warn about later versions of the format.
        older = {"dataset_options": {"VERSION": "1.2"}}
        write(str(draft), plots["geometry"].to_numpy(), fields, FIELDS, driver="GPKG", **shapes, **older)
        write(str(draft), None, columns, [*style, "useAsDefault"], driver="GPKG", layer="layer_styles")
