"""Tables as suppliers and survey apps write them."""

import base64
import json

import pandas as pd
import pytest
import shapely
from pyproj import Transformer

from tests.inputs.plots.samples import consistent, geodesic_ha, polygon, read, read_plots, ring
from timbercube.errors import InputError
from timbercube.inputs.tables import files

RING = ring()
OUTLINE = shapely.Polygon(RING)


def table_of(data, columns=None):
    return consistent(read_plots(pd.DataFrame(data), columns)).table


def row_of(cells, columns=None):
    (row,) = table_of([{"plot_id": "A", **cells}], columns).itertuples()
    return row


@pytest.mark.parametrize(
    "cells",
    [
        {"Latitude": "12°30'36\"S", "Longitude": "55°15'00\"W"},
        {"lat": "S 12° 30.6'", "long": "W 55° 15'"},
        {"Latitude (S)": 12.51, "Longitude (W)": 55.25},
        {"Latitude Sul": 12.51, "Longitude Oeste": 55.25},
        {"lat": 12.51, "lat hem": "Sur", "lon": 55.25, "lon hem": "Oeste"},
        {"lat": 12.51, "N/S": "S", "lon": 55.25, "E/W": "W"},
        {"Lat deg": -12, "Lat min": 30, "Lat sec": 36, "Lon deg": -55, "Lon min": 15, "Lon sec": 0},
        {"_store_gps_latitude": -12.51, "_store_gps_longitude": -55.25, "_store_gps_altitude": 9.5},
        {"decimalLatitude": -12.51, "decimalLongitude": -55.25},
        {"GPSLAT": -12.51, "GPSLON": -55.25},
        {"POINT_X": -55.25, "POINT_Y": -12.51},
        {"plot lat": -12.51, "plot lon": -55.25, "mill lat": 1.5, "mill lon": 2.5},
        {"Lat/Long": "-12.51, -55.25"},
        {"Coordinates (lon, lat)": "(-55,250; -12,510)"},
        {"Lat/Long": "-12,51; -55,25"},
        {"Long/Lat": "-55,250 -12,51"},
        {"lat": 12.51, "lat hemisphere": "South", "lon": 55.25, "lon hemisphere": "West"},
        {"GPS": "12°30'36\"S 55°15'00\"W"},
        {"Location": "W55.25 S12.51"},
        {"gps": "-12.51 -55.25 310.0 4.5"},
        {"where": "POINT (-55.25 -12.51)"},
        {"lat": "12-30-36 South", "lon": "55-15-00 West"},
        {"lat_d": -12, "lat_m": 30, "lat_s": 36, "lon_d": -55, "lon_m": 15, "lon_s": 0},
        {"Lat": 12, "Min": 30.6, "Dir": "S", "Lon": 55, "Minutes": 15, "Hemisphere": "W"},
        {"lat": -12.51, "lat min": -13, "lat max": -12, "lon": -55.25},
        {"Coordinates": "Lon: -55.25, Lat: -12.51"},
        {"Map": "https://maps.example/?q=-12.51,-55.25"},
        {"where": '{"lat": -12.51, "lng": -55.25}'},
    ],
    ids=",".join,
)
def test_a_point_reads_the_same_however_it_is_written(cells):
    row = row_of(cells)
    assert (row.outcome, row.lon, row.lat) == ("ok", pytest.approx(-55.25), pytest.approx(-12.51))


@pytest.mark.parametrize(
    "cells",
    [
        {"anything": OUTLINE.wkt},
        {".geo": json.dumps(polygon())},
        {"shape": json.dumps({"type": "Feature", "geometry": polygon()})},
        {"geom": OUTLINE.wkb_hex},
        {"geolocation": base64.b64encode(json.dumps(polygon()).encode()).decode()},
        {"shape": str(shapely.geometry.mapping(OUTLINE))},
        {"Boundary": json.dumps([{"lat": lat, "lng": lon} for lon, lat in RING])},
        {f"Corner {at} (lat, lon)": f"{lat:.6f}, {lon:.6f}" for at, (lon, lat) in enumerate(RING[:-1], 9)},
        {"geometry": json.dumps([RING])},
        {"walk": ";".join(f"{lat} {lon} 0.0 0.0" for lon, lat in RING)},
        {"Boundary (lat, lon)": "; ".join(f"{lat:.6f}, {lon:.6f}" for lon, lat in RING)},
        {"Boundary (lon lat)": ", ".join(f"{lon:.6f} {lat:.6f}" for lon, lat in RING)},
        {"coordinates": " ".join(f"{lon:.6f},{lat:.6f},0" for lon, lat in RING)},
        {
            f"{axis}{at}": value
            for at, xy in enumerate(RING[:-1], 9)
            for axis, value in zip(("lon", "lat"), xy, strict=True)
        },
    ],
    ids=",".join,
)
@pytest.mark.parametrize("gate", [{}, {"latitude": 57.2, "longitude": 25.1}])
def test_an_outline_is_found_by_its_content_and_outranks_a_point(cells, gate):
    row = row_of(gate | cells)
    assert (row.outcome, row.area_ha) == ("ok", pytest.approx(geodesic_ha(RING), rel=1e-3))
    assert (row.lon, row.lat) == pytest.approx(OUTLINE.centroid.coords[0])


def test_an_outline_in_an_unknown_notation_is_named():
    written = json.dumps([{"u": lat + 1e-5, "v": lon + 1e-5} for lon, lat in RING])
    assert "'walk' looks like an outline" in row_of({"lat": 57, "lon": 25, "walk": written}).remark


def test_numbered_corners_may_have_both_coordinates_in_one_cell():
    table = table_of({"plot_id": "A", "corner": range(len(RING)), "wkt": [shapely.Point(xy).wkt for xy in RING]})
    assert table.area_ha.tolist() == pytest.approx([geodesic_ha(OUTLINE)], rel=1e-3)


def test_a_title_may_give_the_coordinate_system(tmp_path):
    x, y = Transformer.from_crs(4326, 3059, always_xy=True).transform(25.5, 57)
    (tmp_path / "a.csv").write_text(f"Stands in EPSG:3059\nplot_id,x,y\nA,{x},{y}\n")
    assert read(tmp_path).table.loc[0, ["lon", "lat"]].tolist() == pytest.approx([25.5, 57])


def test_a_first_plot_is_never_taken_for_the_header(tmp_path):
    (tmp_path / "a.csv").write_text(f'A,"{OUTLINE.wkt}"\nB,"{OUTLINE.wkt}"\n')
    with pytest.raises(InputError, match="no header row"):
        read(tmp_path)


def test_the_order_of_a_pair_is_never_guessed():
    cells = {"Coordinates": "57.125, 25.5"}
    assert "does not say whether the latitude" in row_of(cells).reason
    assert row_of(cells, {"Coordinates": "lat, lon"}).lat == 57.125


def test_several_pairs_need_the_user_to_choose():
    cells = {"start lat": 57.0, "start lon": 25.0, "end lat": 58.0, "end lon": 26.0}
    with pytest.raises(InputError, match="several pairs"):
        row_of(cells)
    assert row_of(cells, {"end lat": "latitude", "end lon": "longitude"}).lat == 58


@pytest.mark.parametrize(
    ("stated", "epsg", "place"),
    [
        ({"UTM zone": "35V", "Datum": "WGS 84"}, 32635, (25.5, 57.0)),
        ({"Zone": "21L"}, 32721, (-55.25, -12.5)),
        ({"Zone": "21S"}, 32721, (-55.25, -12.5)),
        ({"Zone": 21, "Hemisphere": "South"}, 32721, (-55.25, -12.5)),
        ({"EPSG": 3059}, 3059, (25.5, 57.0)),
        ({"CRS": "WGS 84 / UTM zone 35N"}, 32635, (25.5, 57.0)),
    ],
)
def test_projected_coordinates_use_the_system_that_their_row_states(stated, epsg, place):
    x, y = Transformer.from_crs(4326, epsg, always_xy=True).transform(*place)
    row = row_of({"Easting": x, "Northing": y, **stated})
    assert (row.lon, row.lat) == pytest.approx(place)


def test_a_system_in_the_headers_or_on_each_outline_is_used():
    x, y = Transformer.from_crs(4326, 3059, always_xy=True).transform(25.5, 57)
    assert row_of({"X (EPSG:3059)": x, "Y (EPSG:3059)": y}).lat == pytest.approx(57)
    mixed = table_of({"wkt": [f"SRID=3059;POINT ({x} {y})", "SRID=4326;POINT (25.5 57)", "POINT (25.5 57)"]})
    assert mixed.lat.tolist() == pytest.approx([57] * 3)


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"Zone": "35"}, "north or south"),
        ({"Zone": "35S"}, "north or south"),
        ({"Zone": "35N", "Datum": "ED50"}, "ED50"),
        ({}, "look projected"),
    ],
)
def test_an_unclear_projection_is_never_guessed(stated, cause):
    assert cause in row_of({"Easting": 400_000, "Northing": 4_000_000, **stated}).reason


def corner_rows(corners=4, id_header="Plot ID"):
    return pd.DataFrame(
        {id_header: name, "Point no": number, "Latitude": lat, "Longitude": lon}
        for name, west in (("A", 25.5), ("B", 25.6))
        for number, (lon, lat) in enumerate(ring(west)[:corners], 1)
    )


@pytest.mark.parametrize(
    "rows",
    [
        corner_rows(),
        corner_rows().iloc[[0, 4, 2, 6, 1, 7, 3, 5]],
        corner_rows(5).assign(**{"Point no": ["P1", "P2", "P3", "P4", "P1"] * 2}),
        corner_rows(5).drop(columns="Point no"),
        corner_rows().assign(**{"Plot ID": ["A", "", "", "", "B", "", "", ""]}),
        corner_rows(id_header="tract_id"),
        corner_rows().rename(columns={"Point no": "No."}),
    ],
    ids=["open", "shuffled", "first again", "closed", "id once", "own id", "No."],
)
def test_rows_of_corners_become_outlines(rows):
    table = table_of(rows)
    assert table.plot_id.tolist() == ["A", "B"]
    assert table.area_ha.tolist() == pytest.approx([geodesic_ha(RING)] * 2, rel=1e-4)


def test_corners_join_across_a_files_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 3)
    corner_rows().to_parquet(tmp_path / "corners.parquet")
    assert read(tmp_path).table.area_ha.tolist() == pytest.approx([geodesic_ha(RING)] * 2, rel=1e-4)


def test_a_missing_corner_spoils_only_its_plot():
    rows = corner_rows()
    rows.loc[2, "Latitude"] = None
    assert table_of(rows).outcome.tolist() == ["error", "repaired"]


def test_points_that_may_not_be_corners_stay_points():
    unnumbered = table_of(corner_rows().drop(columns="Point no"))
    assert unnumbered.area_ha.tolist() == [4] * 8
    assert "corners" in unnumbered.remark[0]
    assert table_of(corner_rows()[:4].drop(columns="Plot ID")).area_ha.tolist() == [4] * 4


@pytest.mark.parametrize("last", ["Total,,,3.5", "TOTAL:,57.05,25.55,3.5", "Kopā,,,3.5", ",Grand total,,3.5"])
def test_a_total_is_no_plot(tmp_path, last):
    (tmp_path / "a.csv").write_text(f"plot_id,lat,lon,area\nTotal 2,57,25.5,1.5\nSumma,57.1,25.6,2\n{last}\n", "utf-8")
    assert read(tmp_path).table[["plot_id", "outcome"]].values.tolist() == [["Total 2", "ok"], ["Summa", "ok"]]


def test_a_row_of_units_is_no_plot(tmp_path):
    (tmp_path / "a.csv").write_text("plot_id,lat,lon,area\n-,°,[deg],(ha)\nA,57,25.5,1.5\n", "utf-8")
    (tmp_path / "b.csv").write_text("plot_id,lat,lon,area\n,dd,dd,m²\nB,57,25.5,20000\n", "utf-8")
    assert read(tmp_path).table[["plot_id", "area_ha"]].values.tolist() == [["A", 1.5], ["B", 2]]


def test_a_worksheet_with_coordinates_that_is_not_read_is_an_error_row(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"plot": ["A"], "lon": 25.5, "lat": 57.0}).to_excel(book, sheet_name="one", index=False)
        other = {"plot": ["B"], "country": "LV", "garums": 25.6123, "platums": 57.1234}
        pd.DataFrame(other).to_excel(book, sheet_name="two", index=False)
    table = read(tmp_path).table
    assert table.outcome.tolist() == ["ok", "error"]
    assert "[two]: it has no geometry" in table.reason[1]


def test_wkt_under_a_header_that_puts_the_latitude_first_is_an_error():
    cells = {"Polygon (lat lon)": OUTLINE.wkt}
    assert "longitude first" in row_of(cells).reason
    assert row_of(cells, {"Polygon (lat lon)": "outline"}).outcome == "ok"


@pytest.mark.parametrize("names", [["NW", "NE", "SW", "SE"], ["K1_NW", "K1_NE", "K1_SW", "K1_SE"], [1, 2, 3, 4]])
def test_corners_out_of_order_lose_no_ground(names):
    corners = {"corner": names, "lon": [25.5, 25.51] * 2, "lat": [57.01, 57.01, 57, 57]}
    (area,) = table_of({"plot_id": "A", **corners}).area_ha
    assert area == pytest.approx(geodesic_ha(shapely.box(25.5, 57, 25.51, 57.01)), rel=1e-3)


def test_a_column_may_give_the_unit_of_the_area():
    table = table_of({"lon": 25.5, "lat": 57.0, "Area": [25_000, 2, 3], "Unit": ["m²", "ha", ""]})
    assert table.area_ha.tolist() == pytest.approx([2.5, 2, 3])


def test_an_unknown_unit_of_area_is_named():
    assert "'rai' is no known unit" in row_of({"lon": 25.5, "lat": 57.0, "Area": 3, "Unit": "rai"}).remark


def test_an_o_that_may_be_ost_or_oeste_is_not_guessed():
    with pytest.raises(InputError, match="east or west"):
        row_of({"Latitude (N)": 6.5, "Longitude (O)": 5.25})
    assert row_of({"lat": 6.5, "lon": 5.25, "hemisphere": "O"}).outcome == "error"
    assert row_of({"Latitude (o)": 6.5, "Longitude (o)": -5.25}).lon == -5.25


def test_a_radius_or_a_second_place_is_not_dropped_quietly():
    assert "radius_km" in row_of({"lon": 25.5, "lat": 57.0, "radius_km": 25}).remark
    both = {"Longitude": 21.0, "Latitude": 52.0, "Harvest longitude": 25.5, "Harvest latitude": 57.0}
    assert "Harvest latitude" in row_of(both).remark
    row = row_of(both, {"Harvest longitude": "longitude", "Harvest latitude": "latitude"})
    assert (row.lon, row.remark) == (25.5, "")


@pytest.mark.parametrize(
    ("names", "is_doubted"),
    [
        (["K1-1", "K1-2", "K1-3", "K1-4"], True),
        (["K NW", "K NE", "K SE", "K SW"], True),
        (["A-1", "A-2", "A-3", "A-4"], True),
        (["Plot 1", "Plot 2", "Plot 3", "Plot 4"], False),
        (["P1", "P2", "P3", "P4"], False),
    ],
)
def test_corners_that_each_have_an_id_are_named(names, is_doubted):
    table = table_of(corner_rows()[:4].drop(columns="Point no").assign(**{"Plot ID": names}))
    assert ("corners" in table.remark[0]) == is_doubted


def test_a_corners_own_id_gives_way_to_its_plots():
    table = table_of(corner_rows(id_header="Plot").assign(id=range(11, 19)))
    assert table.plot_id.tolist() == ["A", "B"]


def test_two_columns_may_give_one_outline_but_not_two():
    listed = "; ".join(f"{lon:.6f}, {lat:.6f}" for lon, lat in RING)
    assert row_of({"Boundary (lon, lat)": listed, "GeoJSON": json.dumps(polygon())}).outcome == "ok"
    with pytest.raises(InputError, match="different outlines"):
        row_of({"Boundary (lat, lon)": listed, "GeoJSON": json.dumps(polygon())})


def test_a_size_with_no_unit_is_named_until_the_user_gives_one():
    cells = {"lon": 25.5, "lat": 57.0, "Size": 25_000}
    assert "'Size' was not used" in row_of(cells).remark
    assert row_of(cells, pd.DataFrame({"header": ["Size"], "means": "area", "unit": "m2"})).area_ha == pytest.approx(
        2.5
    )
