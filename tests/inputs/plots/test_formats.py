import codecs
import io
import json

import fsspec
import geopandas as gpd
import pandas as pd
import pytest
import shapely
from matplotlib.figure import Figure

from tests.inputs.plots.samples import (
    SUFFIXES,
    collection,
    feature,
    frame,
    geodesic_ha,
    kml,
    point,
    polygon,
    read,
    read_plots,
    ring,
    shapefile_parts,
    write,
    zipped,
)
from timbercube.errors import InputError


def assert_is_the_frame(plots):
    expected = frame()
    assert plots.table.outcome.tolist() == ["ok"] * 3
    assert plots.table[["plot_id", "shipment_id", "country"]].values.tolist() == expected.iloc[:, :3].values.tolist()
    assert plots.table.area_ha.tolist() == pytest.approx([geodesic_ha(shape) for shape in expected.geometry], rel=1e-4)
    assert shapely.hausdorff_distance(shapely.from_wkb(plots.wkb.to_numpy()), expected.geometry.values).max() < 1e-7


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_same_plots(tmp_path, suffix):
    assert_is_the_frame(read(write(frame(), tmp_path / f"plots{suffix}")))


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".parquet", ".zip"])
@pytest.mark.parametrize("epsg", [3059, 4258])
def test_a_declared_coordinate_system_is_converted(tmp_path, suffix, epsg):
    assert_is_the_frame(read(write(frame().to_crs(epsg), tmp_path / f"plots{suffix}")))


@pytest.mark.parametrize("suffix", [".geojson", ".kml", ".gpkg", ".parquet", ".zip", ".csv"])
def test_heights_are_dropped(tmp_path, suffix):
    plots = frame()
    assert_is_the_frame(read(write(plots.set_geometry(plots.force_3d(120)), tmp_path / f"plots{suffix}")))


def test_python_objects_read_like_files():
    plain = pd.DataFrame(frame().to_wkt(rounding_precision=-1))
    projected = frame().to_crs(3059).rename_geometry("outline").set_index("plot_id")
    for source in (frame(), projected, plain, frame().__geo_interface__):
        assert_is_the_frame(plots := read_plots(source))
        assert set(plots.table.file) == {"plots"}


def test_geoarrow_encoding_and_srid_prefixes_are_read(tmp_path):
    frame().to_parquet(tmp_path / "plots.parquet", geometry_encoding="geoarrow")
    assert_is_the_frame(read(tmp_path / "plots.parquet"))
    table = pd.DataFrame(frame().to_crs(3059).to_wkt())
    assert_is_the_frame(read_plots(table.assign(geometry="SRID=3059;" + table.geometry)))


def test_a_loose_shapefile_brings_its_side_cars_from_any_store(tmp_path):
    store = fsspec.filesystem("memory")
    for name, data in shapefile_parts(frame().to_crs(3059), tmp_path).items():
        store.pipe(f"/{tmp_path.name}/{name.upper()}".replace("PLOTS", "plots"), data)
    for location in (f"memory://{tmp_path.name}/plots.SHP", f"memory://{tmp_path.name}", tmp_path / ".parts/plots.shp"):
        assert_is_the_frame(read(location))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda parts: parts.pop("plots.shx"), "no .shx file"),
        (lambda parts: parts.pop("plots.shp"), "only a part of a shapefile"),
        (lambda parts: parts.update({"plots.shx": parts["plots.shx"][:-8]}), "2 shapes but its .dbf file has 3"),
    ],
)
def test_an_incomplete_shapefile_names_what_is_wrong(tmp_path, change, cause):
    change(parts := shapefile_parts(frame(), tmp_path))
    (tmp_path / "plots.zip").write_bytes(zipped(parts))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "plots.zip")


def test_a_truncated_shapefile_keeps_its_rows(tmp_path):
    parts = shapefile_parts(frame(), tmp_path)
    (tmp_path / "plots.zip").write_bytes(zipped(parts | {"plots.shp": parts["plots.shp"][:-40]}))
    assert read(tmp_path / "plots.zip").table.outcome.tolist() == ["ok", "ok", "error"]


def test_every_layer_and_worksheet_counts(tmp_path):
    with pd.ExcelWriter(tmp_path / "plots.xlsx") as book:
        pd.DataFrame({"name": ["Supplier A"], "country": ["LV"]}).to_excel(book, sheet_name="about", index=False)
        for row in range(2):
            frame()[row : row + 1].to_crs([4326, 3059][row]).to_file(tmp_path / "plots.gpkg", layer=f"layer {row}")
            frame()[row : row + 1].to_wkt().to_excel(book, sheet_name=f"sheet {row}", index=False)
    table = read(tmp_path).table
    assert table.plot_id.tolist() == ["007", "Meža 2"] * 2
    assert table.lon.tolist() == pytest.approx([25.502, 25.602] * 2, abs=1e-3)


def test_geojson_may_have_a_byte_order_mark_nan_and_another_suffix(tmp_path):
    text = json.dumps([feature(point(), plot_id="A", Area=float("nan")), feature(point(lat=float("nan")))], indent=1)
    (tmp_path / "plots.txt").write_bytes(codecs.BOM_UTF8 + text.encode())
    table = read(tmp_path / "plots.txt").table
    assert table[["plot_id", "outcome"]].values.tolist() == [["A", "ok"], ["2", "error"]]


def test_kml_reads_nested_folders_tracks_and_loose_coordinates(tmp_path):
    spaced = "\n\t".join(f"{lon}, {lat} ,0" for lon, lat in ring())
    track = "".join(f"<gx:coord>{lon} {lat} 9</gx:coord>" for lon, lat in ring())
    outline = f"<outerBoundaryIs><LinearRing><coordinates>{spaced}</coordinates></LinearRing></outerBoundaryIs>"
    body = f"""
        <Folder><Folder>
          <Placemark id="auto.1"><name> A </name><Polygon>{outline}</Polygon></Placemark>
        </Folder></Folder>
        <Placemark id="B"><gx:Track xmlns:gx="http://www.google.com/kml/ext/2.2">{track}</gx:Track></Placemark>
        <Placemark><name>pin</name><Point><coordinates>25.5,57</coordinates></Point><ExtendedData>
          <Data name="plot_id"><value>C</value></Data><Data name="Area"><value>1,5</value></Data>
        </ExtendedData></Placemark>
        <Placemark><name>D</name><Point><coordinates>25,5,57,1</coordinates></Point></Placemark>
        <Placemark><name>E</name></Placemark>"""
    (tmp_path / "plots.kml").write_text(kml(body))
    table = read(tmp_path).table
    assert table.plot_id.tolist() == list("ABCDE")
    assert table.outcome.tolist() == ["ok", "repaired", "ok", "error", "error"]
    assert table.area_ha[:3].tolist() == pytest.approx([geodesic_ha(ring()), geodesic_ha(ring()), 1.5], rel=1e-4)


def test_a_table_of_points_as_a_spreadsheet_saves_it(tmp_path):
    rows = [
        "Harvest 2026;;;",
        "Plot ID;Latitude;Longitude;Area (ha)",
        "007;57,123456;25,5;1,75",
        "8;57°77';25,5;",
        "9;57,2;;",
        "10;57,2;25,5;2;9",
        "11;;;",
    ]
    (tmp_path / "points.csv").write_text("\r\n".join(rows), encoding="utf-8-sig")
    table = read(tmp_path).table
    assert table.loc[0, ["plot_id", "lon", "lat", "area_ha"]].tolist() == ["007", 25.5, 57.123456, 1.75]
    for reason, cause in zip(table.reason[1:], ["57°77'", "is missing", "wrong columns", "no geometry"], strict=True):
        assert cause in reason


def test_each_wkt_row_stands_alone():
    unclosed = "POLYGON ((" + ", ".join(f"{lon} {lat}" for lon, lat in ring()[:-1]) + "))"
    wkt = [unclosed, unclosed[:30], "CURVEPOLYGON (CIRCULARSTRING (1 1, 2 2, 1 1))", "", "POINT\u00a0(−9 40)"]
    table = read_plots(pd.DataFrame({"WKT": wkt, "lon": 25.5, "lat": 57.0})).table
    assert table.outcome.tolist() == ["repaired", "error", "error", "ok", "ok"]
    assert table.area_ha[[0, 3]].tolist() == pytest.approx([geodesic_ha(ring()), 4], rel=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"), [("plot_id,owner\n1,A", "has no geometry"), ("lon,longitude,lat\n1,2,3", "several pairs")]
)
def test_a_table_without_one_clear_geometry_is_refused(tmp_path, text, cause):
    (tmp_path / "plots.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_ids_follow_their_order_of_preference():
    properties = [{"Plot ID": "a", "name": "x"}, {"name": "x"}, {"plot_id": " ", "NAME": "c"}, {"ProductionPlace": "d"}]
    properties += [{}, {"plot_id": 7.0}, {"plot_id": 2**64 + 1}, {"plot_id": 0}, {"plot_id": "NA"}]
    features = [feature(polygon(), **each) for each in properties]
    features[0]["id"], features[1]["id"] = "y", "b"
    ids = read_plots(collection(*features)).table.plot_id.tolist()
    assert ids == ["a", "b", "c", "d", "5", "7", "18446744073709551617", "0", "NA"]


def test_ids_belong_to_their_file(tmp_path):
    for name, ids in (("a", [None, None]), ("b", ["1", "9", "9"]), ("c", [None])):
        features = (feature(polygon(), plot_id=each) for each in ids)
        (tmp_path / f"{name}.geojson").write_text(json.dumps(collection(*features)))
    table = read(tmp_path).table
    assert (table.file.str[0] + table.plot_id).tolist() == ["a1", "a2", "b1", "b9", "b9", "c1"]
    assert table.outcome.tolist() == ["ok", "ok", "ok", "repaired", "repaired", "ok"]


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("b.geojson", b'{"type": "FeatureCollection", "features": [{', "not GeoJSON"),
        ("b.kml", b"<kml><Placemark>", "not well-formed"),
        ("b.xml", b"<stands><at>57.1234 25.1234</at></stands>", "<stands>, not KML"),
        ("b.txt", b"The stand is at 57.1234, 25.1234.\nRegards", "no geometry"),
        ("b.dwg", b"AC1032\0\0", "may hold plots"),
        ("b plot coordinates.pdf", b"%PDF-1.7", "may hold plots"),
        ("b.docx", zipped({"word/document.xml": "<p><t>57.1234</t><t>25.1234</t></p>"}), "may hold plots"),
        ("b.gml", b'<a xmlns:gml="http://www.opengis.net/gml"><gml:featureMember>', "not well-formed"),
        ("b.zip", b"PK\3\4 and no more", "cannot be unpacked"),
        ("b.gpkg", b"SQLite format 3\0" + bytes(200), "cannot be read as a GeoPackage"),
        ("b.parquet", b"PAR1" + bytes(20), "cannot be read"),
    ],
)
def test_an_unreadable_file_raises_alone_and_is_one_row_among_others(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path)
    (tmp_path / "a.geojson").write_text(json.dumps(point()))
    table = read(tmp_path).table
    assert table[["file", "plot_id", "outcome"]].values.tolist() == [["a.geojson", "1", "ok"], [name, "", "error"]]
    assert cause in table.reason[1]


def test_a_bad_member_of_an_archive_neither_vanishes_nor_sinks_the_rest(tmp_path):
    members = {"a.geojson": point(), "b.geojson": "{", "c.kml": "", "d.zip": zipped({"e.json": polygon()})}
    (tmp_path / "plots.zip").write_bytes(zipped(members | {"readme.txt": "Hello", "__MACOSX/._a.geojson": "\0"}))
    table = read(tmp_path).table
    assert table.outcome.tolist() == ["ok", "error", "error", "ok"]
    assert set(table.file) == {"plots.zip"}
    assert "plots.zip/b.geojson" in table.reason[1]


def test_an_empty_file_is_an_error_row(tmp_path):
    contents = {"a.geojson": "", "b.geojson": json.dumps(collection()), "c.csv": "plot_id,lon,lat\n", "d.kml": kml("")}
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    gpd.GeoDataFrame(geometry=[], crs=4326).to_file(tmp_path / "e.gpkg")
    for path in tmp_path.iterdir():
        assert read(path).table[["plot_id", "outcome"]].values.tolist() == [["", "error"]]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_that_windows_saved_reads_like_utf8(tmp_path, encoding):
    (tmp_path / "a.geojson").write_text(json.dumps(feature(point(), name="Pärnu"), ensure_ascii=False), encoding)
    placemark = "<Placemark><name>Pärnu</name><Point><coordinates>25.5,57</coordinates></Point></Placemark>"
    (tmp_path / "b.kml").write_text("\n" + kml(placemark), encoding)
    assert read(tmp_path).table.plot_id.tolist() == ["Pärnu"] * 2


def test_kml_may_use_undeclared_prefixes_and_a_declared_code_page(tmp_path):
    placemark = (
        "<Placemark xsi:x='y'><name>Meža</name><gx:a/><Point><coordinates>25.5,57</coordinates></Point></Placemark>"
    )
    (tmp_path / "a.kml").write_text(kml(placemark).replace("?>", ' encoding="windows-1257"?>'), "cp1257")
    assert read(tmp_path).table.plot_id.tolist() == ["Meža"]


@pytest.mark.parametrize(("version", "epsg"), [("GML2", 4326), ("GML3.2", 4326), ("GML3", 3059)])
def test_gml_is_read_in_its_own_axis_order(tmp_path, version, epsg):
    frame().to_crs(epsg).to_file(tmp_path / "plots.gml", FORMAT=version)
    assert_is_the_frame(read(tmp_path))
    frame()[:1].to_file(tmp_path / "plots.gml", FORMAT=version)
    assert read(tmp_path).table.plot_id.tolist() == ["007"]


def test_a_cadastres_label_point_does_not_replace_the_outline(tmp_path):
    corners = " ".join(f"{lon} {lat}" for lon, lat in ring())
    outline = f"<Polygon><exterior><LinearRing><posList>{corners}</posList></LinearRing></exterior></Polygon>"
    parcel = f"<geometry>{outline}</geometry><referencePoint><Point><pos>25.501 57.001</pos></Point></referencePoint>"
    (tmp_path / "a.gml").write_text(f'<c xmlns="http://www.opengis.net/gml/3.2"><member><p>{parcel}</p></member></c>')
    assert read(tmp_path).table.area_ha.tolist() == pytest.approx([geodesic_ha(ring())], rel=1e-4)


def test_gpx_gives_its_tracks_routes_and_waypoints(tmp_path):
    def points(tag, corners):
        return "".join(f'<{tag} lat="{lat}" lon="{lon}"/>' for lon, lat in corners)

    paused = ring()[:3], [[ring()[2][0] - 1e-5, ring()[2][1]], *ring()[3:]]
    track = "".join(f"<trkseg>{points('trkpt', part)}</trkseg>" for part in paused)
    body = f"<rte><name>B</name>{points('rtept', ring())}</rte><trk><name>A</name>{track}</trk>"
    (tmp_path / "a.gpx").write_text(f'<gpx version="1.0"><wpt lat="57" lon="25"><name>007</name></wpt>{body}</gpx>')
    table = read(tmp_path).table
    assert table.plot_id.tolist() == ["A", "B", "007"]
    assert table.area_ha.tolist() == pytest.approx([geodesic_ha(ring())] * 2 + [4], rel=1e-3)


@pytest.mark.parametrize("typed", [{}, {"geometryType": "esriGeometryPolygon"}])
def test_esri_json_keeps_holes_parts_and_its_coordinate_system(tmp_path, typed):
    plots = frame().to_crs(3857)
    features = [
        {"attributes": row, "geometry": {"rings": [list(each.coords) for each in shapely.get_rings(parts)]}}
        for row, shape in zip(plots.iloc[:, :3].to_dict("records"), plots.geometry, strict=True)
        for parts in [shapely.get_parts(shapely.orient_polygons(shape, exterior_cw=True))]
    ]
    document = typed | {"spatialReference": {"wkid": 102100, "latestWkid": 3857}, "features": features}
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert_is_the_frame(read(tmp_path))
    (tmp_path / "a.json").write_text(json.dumps(document | {"exceededTransferLimit": True}))
    assert "only the first page" in read(tmp_path).table.reason[3]


def test_a_folder_is_read_by_content_and_its_paperwork_is_left_alone(tmp_path):
    files = {"a.txt": "plot_id\tlat\tlon\nA\t57\t25", "b.xml": write(frame()[:1], tmp_path / ".b.kml").read_text()}
    files |= {"c": json.dumps(feature(point(), plot_id="C")), "notes.txt": "Paid 1,250.00 on 3.4.2026"}
    files |= {"invoice.pdf": "%PDF\0", "invoice.xml": "<invoice>12.50</invoice>", "log.jpg": "\0", "Thumbs.db": "\0"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "d.zip").write_bytes(zipped(files))
    assert read(tmp_path).table.plot_id.tolist() == ["A", "007", "C"] * 2


def pdf(text):
    figure, saved = Figure(), io.BytesIO()
    figure.text(0.1, 0.5, text)
    figure.savefig(saved, format="pdf")
    return saved.getvalue()


def test_paperwork_is_named_only_if_it_gives_positions(tmp_path):
    named = {
        "annex.pdf": pdf("Stand 4: 57.12345 N, 25.54321 E"),
        "harvest permit.pdf": pdf("Stand 4: 57°07'24 N"),
        "letter.doc": "Stand 4 is at 57,12345 25,54321".encode("utf-16-le"),
        "mail.eml": b'Content-Disposition: attachment; filename="stands.kml"',
        "page.html": b'<td>57.12345</td><td style="text-align: right; color: red">25.54321</td>',
        "utm.txt": b"4 35V 396774 6315486",
    }
    others = {"invoice.pdf": pdf("24.500 m3 at 310.000, 12.5000 3.2500"), "a.geojson": json.dumps(point()).encode()}
    for name, content in (named | others).items():
        (tmp_path / name).write_bytes(content)
    table = read(tmp_path).table
    assert table.file[table.outcome == "error"].tolist() == list(named)


def test_a_shapefile_that_names_no_code_page_keeps_its_letters(tmp_path):
    frame()[:1][["geometry"]].assign(plot_id="Forêt d’Œuilly 7").to_file(tmp_path / "a.shp", encoding="cp1252")
    (tmp_path / "a.cpg").unlink()
    assert read(tmp_path).table.plot_id.tolist() == ["Forêt d’Œuilly 7"]


@pytest.mark.parametrize(
    "naming",
    [
        "<name>Bērzs & Sons&nbsp;1</name>",
        "<name><![CDATA[Bērzs & Sons 1]]></name>",
        "<name>0</name><description><![CDATA[<tr><td>plot_id</td><td>Bērzs &amp; Sons 1</td></tr>]]></description>",
    ],
)
def test_a_placemark_has_its_name_however_the_exporter_wrote_it(tmp_path, naming):
    placemark = f"<Placemark>{naming}<Point><coordinates>25.5,57</coordinates></Point></Placemark>"
    (tmp_path / "a.kml").write_text(kml(placemark), "utf-8")
    assert read(tmp_path).table.plot_id.tolist() == ["Bērzs & Sons 1"]


def test_plain_shapes_in_a_file_are_read_as_they_are_from_a_mapping(tmp_path):
    holed = polygon(ring(), ring(25.501, 57.0005, 0.001))
    heights = polygon([[*vertex, 0] for vertex in ring()])
    shapes = [polygon(), point(-1e-3, 5), holed, None, {"type": "MultiPolygon", "coordinates": [[ring(26)]]}, heights]
    shapes += [polygon([]), {"type": "Point", "coordinates": ring()}, polygon(ring()[:-1]), point(None), point(25, 57)]
    plots = collection(*map(feature, shapes))
    (tmp_path / "p.geojson").write_text(json.dumps(plots, indent=1))
    found, expected = read(tmp_path / "p.geojson"), read_plots(plots)
    assert found.wkb == expected.wkb
    assert found.table.reason.tolist() == expected.table.reason.tolist()
    assert ["TRACES counts" in reason for reason in found.table.reason] == [shape is holed for shape in shapes]
    assert found.table.outcome[2] == "ok"


@pytest.mark.parametrize(
    ("names", "ids"),
    [
        (["", ""], ["LV-1", "LV-2"]),
        (["Boundary", "Boundary"], ["LV-1", "LV-2"]),
        (["Untitled Polygon", "B"], ["LV-1", "B"]),
    ],
)
def test_a_placemark_without_a_name_of_its_own_takes_its_folders(tmp_path, names, ids):
    shape = "<Point><coordinates>25.5,57</coordinates></Point>"
    folders = (
        f"<Folder><name>LV-{number}</name><Placemark><name>{name}</name>{shape}</Placemark></Folder>"
        for number, name in enumerate(names, 1)
    )
    (tmp_path / "p.kml").write_text(kml("".join(folders)))
    assert read(tmp_path / "p.kml").table.plot_id.tolist() == ids


@pytest.mark.parametrize(
    ("text", "rows"),
    [(r"56\'b0 57\'92 N\tab 25\'b0 24\'92 E", 2), (r"57.{\b 12345}\cell 25.{\i 54321}", 2), ("Invoice", 1)],
)
def test_a_letter_in_rtf_is_named_if_it_gives_coordinates(tmp_path, text, rows):
    (tmp_path / "letter.rtf").write_text(r"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 " + text + "}")
    (tmp_path / "p.geojson").write_text(json.dumps(point()))
    table = read(tmp_path).table
    assert len(table) == rows
    assert table.reason.str.contains("documents are not read").sum() == rows - 1


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_assumed_encoding_is_stated(tmp_path, encoding):
    placemark = "<Placemark><name>Forêt</name><Point><coordinates>25.5,57</coordinates></Point></Placemark>"
    (tmp_path / "a.kml").write_text(kml(placemark), encoding)
    (tmp_path / "b.geojson").write_text(json.dumps(feature(point(), id="Forêt"), ensure_ascii=False), encoding)
    table = read(tmp_path).table
    assert table.plot_id.tolist() == ["Forêt"] * 2
    assert table.reason.str.contains("Windows-1252, which gives 'Forêt'").tolist() == [encoding == "cp1252"] * 2
