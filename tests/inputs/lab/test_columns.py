import pickle

import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from timbercube.errors import InputError
from timbercube.inputs.columns import read_columns
from timbercube.inputs.lab.preview import preview_tables
from timbercube.inputs.lab.reading import read_bridge

OWN = "Nummer,Container,Gehalt Sr,Sauerstoff,Sr\na,C1,0.5,24,99\n"
MEANINGS = """header;means;unit;material
nummer;sample_id;;
Container;Shipment;;
Gehalt Sr;Sr;%;
Sauerstoff;δ18O;;cellulose
Sr;ignore;;
"""


def test_a_table_of_columns_says_what_a_labs_own_headers_mean(samples, files):
    columns = pickle.loads(pickle.dumps(read_columns(files(MEANINGS))))
    table = samples(OWN, columns=columns)
    assert table.rows[["sample_id", "shipment_id", "material:d18O", "note"]].values.tolist() == [
        ["a", "C1", "cellulose", ""]
    ]
    assert table.values.tolist() == [[24, 5000]]


def test_a_mistyped_meaning_is_reported(samples):
    rows = samples("id,Container,Sr\na,C1,5\n", columns={"Container": "shipmnet"}).rows
    assert "--columns calls it 'shipmnet'" in rows.note[0]


def test_columns_also_name_the_analytes_of_a_long_table(samples):
    columns = {"Stoff": "analyte", "Wert": "result", "O-iso": "d18O"}
    assert samples("id,Stoff,Wert\na,O-iso,24\na,Sr,5\n", columns=columns).values.tolist() == [[24, 5]]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        ({"a": ["x"], "b": ["y"]}, "no column gives header or means"),
        ({"header": ["x", "x"], "means": ["Sr", "Ca"]}, "two meanings"),
    ],
)
def test_an_unclear_table_of_columns_is_refused(frame, cause):
    with pytest.raises(InputError, match=cause):
        read_columns(pd.DataFrame(frame))


@pytest.mark.parametrize(
    ("header", "gives"),
    [
        ("Container", "the shipment"),
        ("Lot no.", "the shipment"),
        ("Country of harvest", "the claim"),
        ("Board label", "the sample's id"),
        ("Gehalt Sr", "Sr"),
        ("Sr_digest2", "Sr"),
        ("Dilution factor", "the unit"),
    ],
)
def test_an_unused_column_is_reported_on_the_rows_that_it_could_change(samples, header, gives):
    rows = samples({"a.csv": f"{header},d18O\n1,24\n", "b.csv": "id,d18O\nb,24\n"}).rows
    assert f"The column {header!r} was not used, but may give {gives}" in rows.note[0]
    assert rows.note[1] == ""


def test_a_capital_delta_is_said_to_be_another_quantity(samples):
    table = samples("id,Δ13C,Sr\na,19.5,5\n", analytes=["d13C", "Sr"])
    assert_array_equal(table.values, [[nan, 5]])
    assert "a capital Δ is another quantity than δ13C" in table.rows.note[0]


def test_columns_that_could_change_nothing_are_not_reported(samples):
    sheet = "id,Container,Lab no,Sr SD,d18O soil,Order date,Comment,d18O\na,1,2,3,4,5,6,24\n"
    assert samples(sheet, "sample_id,shipment_id\na,A\n").rows.note[0] == ""


@pytest.mark.parametrize(
    ("headers", "analytes"),
    [
        ("d13C_wood,map,mat,rh,p_value", ["d13C"]),
        ("sr,ca,ba,RH (%),pr,ta", ["Sr", "Ca", "Ba"]),
        ("d18O,P,Ta,BA,W", ["d18O"]),
        ("Sr,P,Ba,BA,La,Pr,p", ["Sr", "P", "Ba", "La", "Pr"]),
        ("d13C,D13C,Δ18O", ["d13C"]),
        ("Δ13C,Δ15N", ["d13C", "d15N"]),
        ("d13C,34S", ["d13C"]),
        ("27Al,34S", ["Al", "S"]),
    ],
)
def test_climate_and_statistics_do_not_become_analytes(reference, headers, analytes):
    numbers = ",".join(str(number + 1) for number in range(headers.count(",") + 1))
    table = reference(f"genus,lon,lat,{headers}\nBetula,24,52,{numbers}\n")
    assert (table.analytes, table.rows.fault[0]) == (analytes, "")


def test_of_two_materials_a_sample_takes_the_cubes_where_it_can(samples):
    sheet = "id,d18O_cellulose,d18O_wood\na,28,24\nb,29,\nc,,25\n"
    table = samples(sheet)
    assert table.values[:, 0].tolist() == [24, 29, 25]
    assert table.rows["material:d18O"].tolist() == ["whole wood", "cellulose", "whole wood"]
    assert samples(sheet, materials={"d18O": "cellulose"}).values[:, 0].tolist() == [28, 29, 25]


def test_a_reference_never_mixes_two_materials_columns(reference):
    table = reference("genus,lon,lat,d18O_cellulose,d18O_wood\nBetula,1,2,28,24\nBetula,1,2,29,\n")
    assert_array_equal(table.values[:, 0], [24, nan])


def test_a_bridge_keeps_a_row_for_each_way_of_measuring(files):
    table = read_bridge(files("id,lab,material,Sr,d18O\nx,A,wood,5,\nx,A,cellulose,,28\n"), ["d18O", "Sr"], {})
    assert table.rows["material"].to_pylist() == ["whole wood", "cellulose"]
    assert_array_equal(table.values, [[nan, 5], [28, nan]])


def test_a_preview_shows_a_sheet_that_would_be_refused(files):
    (file,) = files("Container,Gehalt Sr,claim\nC1,5,PL\n")
    (table,) = preview_tables(file, ["Sr"])
    found = [(each.header, each.read_as, each.cells, each.guess) for each in table.columns]
    assert found == [
        ("Container", "", ["C1"], "shipment_id"),
        ("Gehalt Sr", "", ["5"], "Sr"),
        ("claim", "claim", ["PL"], ""),
    ]
