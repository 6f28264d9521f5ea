import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from timbercube.errors import InputError
from timbercube.inputs.lab.reading import read_reference
from timbercube.storage import fetch


@pytest.mark.parametrize("survey", ["amazon_wood", "baltic_soil", "gemas_east", "kola_moss"])
def test_real_surveys_match_pandas(shared, survey):
    path = shared / "data" / "chemistry" / f"{survey}.csv"
    expected = pd.read_csv(path, dtype={"sample_id": str})
    table = read_reference(fetch(path, [".csv"]))
    assert table.analytes == list(expected.select_dtypes("number").columns[2:])
    assert_array_equal(table.values, expected[table.analytes])
    columns = ["sample_id", "genus", "country", "lon", "lat"]
    assert table.rows.to_pandas()[columns].values.tolist() == expected[columns].values.tolist()


@pytest.mark.parametrize(
    ("headers", "analytes", "lat"),
    [
        ("Longitude (°E),Latitude (WGS84),Y,Na", ["Y", "Na"], 2),
        ("X,Y,Sr,Ca", ["Sr", "Ca"], 2),
        ("x,y,Sr,Y", ["Sr", "Y"], 2),
        ("lon,lat,X,Y,Sr", ["Sr"], 2),
        ("lon,lat,X,Y (ppm)", ["Y"], 2),
        ("X,lon,lat,Sr,Y", ["Sr", "Y"], 3),
        ("lon,lat,No,N,H,Sr", ["Sr"], 2),
        ("lon,lat,C,N", ["C", "N"], 2),
        ("lon,lat,N (%)", ["N"], 2),
        ("lon,lat,Sr (ppm),P,V,TH", ["Sr"], 2),
        ("lon,lat,d2H,d2H_n", ["d2H"], 2),
        ("lon,lat,Sr,SE", ["Sr"], 2),
        ("LON,LAT,SR,SE", ["Sr", "Se"], 2),
        ("lon,lat,δ2H,δ2H nit,87Sr/86Sr", ["d2H", "d2Hnit", "87Sr/86Sr"], 2),
    ],
)
def test_columns_that_look_like_elements_are_told_apart_by_their_neighbours(reference, headers, analytes, lat):
    numbers = ",".join(str(number + 1) for number in range(headers.count(",") + 1))
    table = reference(f"genus,{headers}\nBetula,{numbers}\n")
    assert (table.analytes, table.rows.lat[0]) == (analytes, lat)


def test_named_analytes_choose_columns_and_may_be_any_number(reference):
    content = "genus,lon,lat,Sr,δ18O,Density (g/cm3),year,N\nBetula,1,2,3,4,0.5,0,7\n"
    table = reference(content, ["density", "D18O", "year", "N"])
    assert table.analytes == ["density", "d18O", "year", "N"]
    assert_array_equal(table.values, [[0.5, 4, 0, 7]])
    assert (table.units, table.columns_ignored) == ({"density": "g/cm3"}, ["Sr"])
    with pytest.raises(InputError, match="--analytes names Ca, but"):
        reference(content, ["Sr", "Ca"])


def test_a_folder_takes_the_first_stated_unit_and_every_analyte(reference):
    table = reference(
        {"a.csv": "genus,lon,lat,Sr (ppm)\nBetula,1,2,3\n", "b.csv": "genus,lon,lat,Ca,Sr (%)\nPinus,3,4,5,0.5\n"}
    )
    assert (table.analytes, table.units) == (["Sr", "Ca"], {"Sr": "ppm"})
    assert_array_equal(table.values, [[3, nan], [5000, 5]])


@pytest.mark.parametrize(
    ("lon", "lat"),
    [("−24,500", "52,250"), ("24.5 W", "N 52.25"), ("-24.5°", "52.25°"), ("24°30'W", "52° 15′ 00″ N")],
)
def test_coordinates_as_field_teams_write_them(reference, lon, lat):
    rows = reference(f"genus\tlon\tlat\tSr\nBetula\t{lon}\t{lat}\t1\n").rows
    assert_allclose([rows.lon[0], rows.lat[0]], [-24.5, 52.25])


@pytest.mark.parametrize(
    ("position", "cause"),
    [
        (",52", "Longitude is empty"),
        ("24,north", "Latitude is 'north'"),
        ("24 N,52 E", "Longitude is '24 N'"),
        ("52,124", "swapped"),
        ("500000,5800000", "projected"),
        ("0,0", "0, 0"),
    ],
)
def test_an_unusable_position_is_a_fault(reference, position, cause):
    rows = reference(f"genus,lon,lat,Sr\nBetula,{position},1\nBetula,24,52,1\n").rows
    assert_array_equal(rows[["lon", "lat"]], [[nan, nan], [24, 52]])
    assert cause in rows.fault[0]
    assert rows.fault[1] == ""


def test_an_empty_or_abbreviated_genus_is_a_fault(reference):
    rows = reference("species,lon,lat,Sr\n,1,2,3\nP. abies,1,2,3\nPINUS_sylvestris L.,1,2,3\n").rows
    assert rows.genus.tolist() == ["", "", "Pinus"]
    assert ["empty" in rows.fault[0], "in full" in rows.fault[1], rows.fault[2]] == [True, True, ""]


def test_a_reference_needs_its_columns(reference):
    with pytest.raises(InputError, match="no column gives genus or lat"):
        reference("sample_id,lon,Sr\na,1,2\n")


@pytest.mark.parametrize(
    ("headers", "cells"),
    [
        ("lon,EW,lat,NS", "55.5,W,3.75,S"),
        ("lon,,lat,", "55.5,W,-3.75,S"),
        ("lon_deg,lon_min,lon_sec,lat_deg,lat_min,lat_sec", "-55,30,0,-3,45,0"),
        ("Longitude (°W),Latitude (°S)", "55.5,3.75"),
        ("lon,Aspect,lat", "-55.5,E,-3.75"),
    ],
)
def test_a_coordinate_may_be_spread_over_several_columns(reference, headers, cells):
    rows = reference(f"id,genus,{headers},Sr\na,Betula,{cells},5\n").rows
    assert rows[["lon", "lat", "fault"]].values.tolist() == [[-55.5, -3.75, ""]]
