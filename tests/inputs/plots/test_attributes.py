"""Ids, shipments and areas under other people's headers."""

import geopandas as gpd
import pytest
import shapely

from tests.inputs.plots.samples import collection, feature, frame, point, read_plots, ring
from timbercube.inputs.sources import gather_plots


def table_of(columns=None, **properties):
    rows = [dict(zip(properties, values, strict=True)) for values in zip(*properties.values(), strict=True)]
    return read_plots(collection(*(feature(point(), **row) for row in rows)), columns).table


@pytest.mark.parametrize("header", ["Plantation Code", "parcelId", "STAND_NO", "farm_ref", "id_parcela"])
def test_a_code_for_a_piece_of_land_is_its_id(header):
    table = table_of(**{header: [3, 1], "Plantation Name": ["x", "y"], "farmer_id": [8, 9]})
    assert (table.plot_id.tolist(), set(table.reason)) == (["3", "1"], {""})


@pytest.mark.parametrize("header", ["user_id", "cod_imovel", "UUID"])
def test_the_only_column_like_an_id_is_used_and_named(header):
    table = table_of(**{header: [3, 1], "supplier_id": [1, 2], "OBJECTID": [1, 2]})
    assert table.plot_id.tolist() == ["3", "1"]
    assert repr(header) in table.remark[0]


@pytest.mark.parametrize("properties", [{"Nogabals": [2, 1]}, {"id": [1, 2], "tract_id": [2, 1]}])
def test_where_ids_are_in_doubt_a_plot_answers_to_both(properties):
    table = table_of(**properties, surveyed=["2026-01-01", "2026-01-02"], volume=[1.5, 2.5])
    assert table[["plot_id", "alias"]].values.tolist() == [["1", "2"], ["2", "1"]]
    assert f"could be in the column {list(properties)[-1]!r}." in table.remark[0]


def test_ids_under_an_unknown_word_are_named_though_a_plot_has_two_pieces():
    table = table_of(Kvartals=[7, 7, 8, 8], Nogabals=[4, 4, 1, 2])
    assert (table.alias.tolist(), "'Nogabals'" in table.remark[0]) == (["4", "4", "1", "2"], True)


def test_a_plot_answers_to_its_production_place():
    assert table_of(plot_id=["A"], ProductionPlace=["North wood"]).alias.tolist() == ["North wood"]


@pytest.mark.parametrize(("header", "value"), [("Container", "C1"), ("boundary", shapely.Polygon(ring()).wkt)])
def test_an_unused_column_that_could_matter_is_named(header, value):
    assert repr(header) in table_of(plot_id=["A"], **{header: [value]}).remark[0]
    assert table_of({header: "ignore"}, plot_id=["A"], **{header: [value]}).remark[0] == ""


def test_the_users_meanings_come_first_and_those_for_labs_change_nothing():
    columns = {"Nogabals": "plot_id", "Container": "shipment_id", "Platība (m2)": "area", "country": "claim"}
    cells = {"plot_id": ["x"], "Nogabals": ["7"], "Container": ["C1"], "Platība (m2)": [15_000], "country": ["LV"]}
    row = table_of(columns, **cells).iloc[0]
    assert row[["plot_id", "shipment_id", "area_ha", "country", "reason"]].tolist() == ["7", "C1", 1.5, "LV", ""]


@pytest.mark.parametrize(
    ("header", "value"),
    [("Land Area (ha)", 2), ("Size_ha", 2), ("Area (m²)", 20_000), ("farm size in acres", 4.942_108)],
)
def test_an_area_is_read_in_its_headers_unit(header, value):
    assert table_of(**{header: [value]}).area_ha[0] == pytest.approx(2)


def test_a_geoseries_and_a_list_column_are_plots_like_any_other():
    named = gpd.GeoSeries(frame().geometry.values, index=["a", "b", "c"]).to_crs(3059)
    listed = frame().assign(species=[["Betula"], ["Pinus", "Picea"], []], owner=[{"name": "x"}] * 3)
    for given, ids in (
        (named, "abc"),
        (named.set_axis([7, 5, 6]), "756"),
        (frame().geometry, "123"),
        (listed, frame().plot_id),
    ):
        table = read_plots(gather_plots(given).source).table
        assert table.plot_id.tolist() == list(ids)
        assert table.lon.tolist() == pytest.approx([25.502, 25.602, 25.752], abs=1e-3)
    assert gather_plots(listed).record != gather_plots(listed.assign(species=[[], [], []])).record
