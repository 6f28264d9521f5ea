import json
import sqlite3
import struct
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.plots.samples import (
    SUFFIXES,
    collection,
    consistent,
    feature,
    frame,
    kml,
    point,
    polygon,
    read,
    read_plots,
    shapefile_parts,
    write,
    zipped,
)
from timbercube.errors import InputError, LimitError
from timbercube.inputs import limits


@pytest.fixture(scope="module")
def server():
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Recorder) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/other.geojson", requests
        running.shutdown()


@pytest.fixture(params=["file", "url"])
def link(request, tmp_path, server):
    """Somewhere that a plot file may point to. The test fails if the URL is asked for."""
    url, requests = server
    (other := tmp_path / "other.geojson").write_text(json.dumps(collection(feature(polygon(), plot_id="other"))))
    yield str(other) if request.param == "file" else url
    assert not requests


@pytest.mark.parametrize("name", ["p.geojson", "p.kml", "p.gpkg", "p.csv", "p.shp", "p.vrt"])
def test_a_vrt_is_not_followed_under_any_name(tmp_path, link, name):
    vrt = f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{link}</SrcDataSource></OGRVRTLayer>'
    (tmp_path / name).write_text(vrt + "</OGRVRTDataSource>")
    (tmp_path / "p.shx").write_bytes(bytes(108))
    with pytest.raises(InputError, match=r"not KML|not a shapefile"):
        read(tmp_path / name)


def test_kml_links_and_entities_are_not_followed(tmp_path, link):
    (path := tmp_path / "p.kml").write_text(kml(f"<NetworkLink><Link><href>{link}</href></Link></NetworkLink>"))
    assert "NetworkLink" in read(path).table.reason.item()
    for encoding in ("utf-8", "utf-16"):
        entity = f'<!--{"x" * 5000}--><!DOCTYPE kml [<!ENTITY e SYSTEM "{link}">]>'
        path.write_text(entity + "<kml><Placemark><name>&e;</name></Placemark></kml>", encoding)
        with pytest.raises(InputError, match="DOCTYPE"):
            read(path)


def test_gml_schemas_links_and_other_drivers_are_not_followed(tmp_path, link):
    schema = f"{link}?SERVICE=WFS&amp;REQUEST=DescribeFeatureType"
    spaces = f'xmlns:gml="http://www.opengis.net/gml" xsi:schemaLocation="x {schema}"'
    vrt = f'<OGRVRTDataSource><OGRVRTLayer name="other"><SrcDataSource>{link}</SrcDataSource></OGRVRTLayer>'
    shape = f'<at><gml:Point srsName="{link}"><gml:pos>25.5 57</gml:pos></gml:Point></at>'
    members = f'<gml:featureMember><p><id>A</id>{shape}</p></gml:featureMember><gml:featureMember xlink:href="{link}"/>'
    (path := tmp_path / "p.gml").write_text(f"<c {spaces}>{vrt}</OGRVRTDataSource>{members}</c>")
    table = read(path).table
    assert table.plot_id.tolist() == ["A", ""]
    assert "links are never followed" in table.reason[1]


def test_esri_json_is_not_taken_for_another_format(tmp_path, link):
    vrt = f"<OGRVRTDataSource><OGRVRTLayer name='other'><SrcDataSource>{link}</SrcDataSource></OGRVRTLayer>"
    features = [{"attributes": {"id": "A"}, "geometry": {"x": 25.5, "y": 57}}]
    document = {"note": vrt + "</OGRVRTDataSource>", "geometryType": "esriGeometryPoint", "features": features}
    (path := tmp_path / "p.json").write_text(json.dumps(document))
    assert read(path).table.plot_id.tolist() == ["A"]


def test_coordinate_systems_cannot_name_files(tmp_path, link):
    for crs in ({"type": "link", "properties": {"href": link}}, {"properties": {"name": f"+init={link}:1"}}):
        with pytest.raises(InputError, match="links are never followed"):
            read_plots(collection(feature(polygon()), crs=crs))
    parts = shapefile_parts(frame(), tmp_path) | {"plots.prj": f"+proj=longlat +ellps=GRS80 +nadgrids={link}"}
    (tmp_path / "p.zip").write_bytes(zipped(parts))
    assert read(tmp_path / "p.zip").table.reason.str.contains("names another file").all()


@pytest.mark.parametrize("kind", ["view", "table"])
def test_a_geopackage_view_or_virtual_table_is_not_run(tmp_path, link, kind):
    programs = {
        "view": "CREATE VIEW linked AS SELECT * FROM plots",
        "table": f"CREATE VIRTUAL TABLE linked USING VirtualOGR('{link}')",
    }
    with closing(sqlite3.connect(write(frame(), tmp_path / "p.gpkg"))) as database, database:
        database.execute("UPDATE gpkg_geometry_columns SET table_name = 'linked'")
        database.execute("PRAGMA writable_schema = ON")
        database.execute("INSERT INTO sqlite_master VALUES (?, 'linked', 'linked', 0, ?)", [kind, programs[kind]])
    with pytest.raises(InputError, match="view or a virtual table"):
        read(tmp_path / "p.gpkg")


def test_an_archive_writes_nothing_outside_its_scratch_folder(tmp_path):
    (tmp_path / "p.zip").write_bytes(zipped({f"{'../' * 20}{tmp_path}/escaped.geojson": point()}))
    assert read(tmp_path / "p.zip").table.outcome.tolist() == ["ok"]
    assert [path.name for path in tmp_path.iterdir()] == ["p.zip"]


@pytest.mark.parametrize(
    ("limit", "suffix"),
    [("PLOTS", suffix) for suffix in SUFFIXES]
    + [("VERTICES", ".gpkg"), ("FILE_BYTES", ".geojson"), ("UNPACKED_BYTES", ".kmz"), ("ARCHIVE_MEMBERS", ".zip")],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, limit, suffix):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(LimitError, match="limit of 2 "):
        read(write(frame(), tmp_path / f"p{suffix}"))


DEEP = {
    "brackets.geojson": '{"type": "Polygon", "coordinates": ' + "[" * 100_000 + "]" * 100_000 + "}",
    "collections.geojson": '{"type": "GeometryCollection", "geometries": [' * 100 + "]}" * 100,
    "folders.kml": kml("<Folder>" * 100_000 + "</Folder>" * 100_000),
    "collections.csv": "wkt\n" + "GEOMETRYCOLLECTION(" * 100_000 + "POINT(1 1)" + ")" * 100_000,
    "archives.zip": zipped({"a.zip": zipped({"b.zip": zipped({"c.geojson": point()})})}),
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_nesting_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(DEEP[name] if name.endswith("zip") else DEEP[name].encode())
    with pytest.raises(LimitError, match="levels"):
        read(tmp_path)


def test_wkb_that_would_crash_geos_or_shapely_is_an_error_row():
    deep = struct.pack("<BII", 1, 7, 1) * 200_000 + struct.pack("<BIdd", 1, 1, 25, 57)
    curved = struct.pack("<BIIBII6d", 1, 7, 1, 1, 8, 3, 0, 0, 1, 1, 2, 0)
    values = [deep, curved, struct.pack("<BII", 1, 6, 2**32 - 1), b"\1", struct.pack(">BIdd", 0, 1, 25, 57)]
    table = consistent(read_plots(pd.DataFrame({"geometry": values}))).table
    for reason, cause in zip(table.reason[:4], ["nested past", "curves", "damaged", "damaged"], strict=True):
        assert cause in reason
    assert (table.lon[4], table.lat[4]) == (25, 57)


EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=3)), min_size=1, max_size=4)


def mangled(data, edits):
    for share, removed, added in edits:
        at = int(share * len(data))
        data = data[:at] + added + data[at + (removed if removed < 2 else len(added)) :]
    return data


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".shp", ".dbf", ".shx", ".prj"])
def test_a_mangled_file_gives_a_result_or_one_of_our_errors(tmp_path, suffix):
    if suffix in SUFFIXES:
        given_path = path = write(frame(), tmp_path / f"p{suffix}")
    else:
        shapefile_parts(frame().to_crs(3059), tmp_path)
        path, given_path = tmp_path / f".parts/plots{suffix}", tmp_path / ".parts/plots.shp"
    clean = path.read_bytes()

    @settings(max_examples=12)
    @given(EDITS)
    def check(edits):
        path.write_bytes(mangled(clean, edits))
        with suppress(InputError):
            assert len(read(given_path).table)

    check()


LEAVES = st.none() | st.floats() | st.floats(-200, 200) | st.integers() | st.sampled_from(["", "25,5", "x", {}])
COORDINATES = st.recursive(LEAVES | st.lists(st.integers(-3, 3), min_size=2, max_size=2), st.lists, max_leaves=12)
TYPES = st.sampled_from(["Point", "MultiPoint", "LineString", "MultiLineString", "Polygon", "MultiPolygon", None, []])
GEOMETRIES = st.fixed_dictionaries({"type": TYPES, "coordinates": COORDINATES})
COLLECTIONS = st.fixed_dictionaries({"type": st.just("GeometryCollection"), "geometries": st.lists(GEOMETRIES)})
FEATURES = st.builds(feature, GEOMETRIES | COLLECTIONS | LEAVES, plot_id=COORDINATES, Area=LEAVES) | LEAVES


@given(st.lists(FEATURES, max_size=5))
def test_no_feature_vanishes_or_harms_its_neighbours(features):
    table = consistent(read_plots(collection(*features, feature(polygon(), plot_id="good")))).table
    assert len(table) == len(features) + 1
    assert table.iloc[-1][["plot_id", "outcome"]].tolist() == ["good", "ok"]
