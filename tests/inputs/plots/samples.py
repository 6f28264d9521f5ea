"""Small plots, and writers that put them in every format without the code under test."""

import io
import json
import zipfile
from types import SimpleNamespace

import geopandas as gpd
import pyarrow as pa
import pytest
import shapely
from pyproj import Geod

from timbercube.inputs.plots import fetch_plots, stream_plots

GEOD = Geod(ellps="WGS84")
SUFFIXES = [".geojson", ".kml", ".kmz", ".gpkg", ".parquet", ".zip", ".csv", ".xlsx"]


def ring(lon=25.5, lat=57.0, size=0.004):
    """Four uneven corners in Latvia, closed."""
    corners = [(0, 0), (1, 0.05), (1.1, 0.5), (0.1, 0.6), (0, 0)]
    return [[lon + size * x, lat + size * y] for x, y in corners]


def polygon(*rings):
    return {"type": "Polygon", "coordinates": list(rings) or [ring()]}


def point(lon=25.5, lat=57.0):
    return {"type": "Point", "coordinates": [lon, lat]}


def feature(geometry, **properties):
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": list(features), **members}


def geodesic_ha(shape):
    shape = shapely.Polygon(shape) if isinstance(shape, list) else shape
    return (
        sum(GEOD.geometry_area_perimeter(part)[0] for part in shapely.get_parts(shapely.orient_polygons(shape))) / 1e4
    )


def read_plots(source, columns=None):
    table = pa.concat_tables(stream_plots(source, columns))
    return SimpleNamespace(table=table.drop_columns(["geometry", "kind"]).to_pandas(), wkb=table["geometry"])


def read(path):
    return consistent(read_plots(fetch_plots(path)))


def read_one(geometry, **properties):
    """One feature's row and shape."""
    plots = consistent(read_plots(feature(geometry, **properties)))
    return next(plots.table.itertuples()), shapely.from_wkb(plots.wkb[0].as_py())


def consistent(plots):
    """What holds of every result, whatever the input."""
    table, shapes = plots.table, shapely.from_wkb(plots.wkb.to_numpy())
    failed = (table.outcome == "error").to_numpy()
    assert (shapely.is_missing(shapes) == failed).all()
    assert (table.area_ha.isna() == failed).all()
    assert (table.reason[table.outcome != "ok"] != "").all()
    assert shapely.is_valid(shapes[~failed]).all()
    assert not shapely.has_z(shapes).any()
    assert {shape.geom_type for shape in shapes[~failed]} <= {"Polygon", "MultiPolygon"}
    bounds = table.loc[~failed, ["west", "south", "east", "north"]].to_numpy()
    assert bounds == pytest.approx(shapely.bounds(shapes[~failed]), abs=1e-12)
    assert (abs(bounds) <= [180, 90, 180, 90]).all()
    return plots


def frame():
    """A plain plot, one with a hole, and one in two parts."""
    shapes = [
        shapely.Polygon(ring()),
        shapely.Polygon(ring(25.6), [ring(25.601, 57.0005, 0.001)]),
        shapely.MultiPolygon([[ring(25.7)], [ring(25.8)]]),
    ]
    columns = {"plot_id": ["007", "Meža 2", "=1+1"], "shipment_id": ["S1", "S1", "S2"], "ProducerCountry": "LV"}
    return gpd.GeoDataFrame(columns, geometry=shapes, crs=4326)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, json.dumps(data) if isinstance(data, dict) else data)
    return buffer.getvalue()


def shapefile_parts(plots, folder):
    (folder := folder / ".parts").mkdir(exist_ok=True)
    plots.rename(columns=lambda name: name[:10]).to_file(folder / "plots.shp")
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def write(plots, path):
    if path.suffix == ".parquet":
        plots.to_parquet(path)
    elif path.suffix == ".csv":
        plots.to_wkt(rounding_precision=-1).to_csv(path, index=False)
    elif path.suffix == ".xlsx":
        options = {"options": {"strings_to_formulas": False}}
        plots.to_wkt(rounding_precision=-1).to_excel(path, index=False, engine="xlsxwriter", engine_kwargs=options)
    elif path.suffix == ".zip":
        path.write_bytes(zipped({f"a folder/{n}": data for n, data in shapefile_parts(plots, path.parent).items()}))
    elif path.suffix == ".kmz":
        path.write_bytes(zipped({"doc.kml": write(plots, path.with_name(".doc.kml")).read_bytes(), "icon.png": b""}))
    else:
        plots.to_file(path, layer="plots", driver="KML" if path.suffix == ".kml" else None)
    return path


def kml(body):
    return f'<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
