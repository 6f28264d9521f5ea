import pytest

from timbercube.inputs.lab.genera import read_genera


@pytest.mark.parametrize(
    ("cell", "genera"),
    [
        ("Betula pendula, Pinus sylvestris", "Betula;Pinus"),
        ("betula/pinus", "Betula;Pinus"),
        ("Betula 70% + Pinus 30%", "Betula;Pinus"),
        ("Betula pendula and Xylia xylocarpa", "Betula;Xylia"),
        ("Birch face; pine core", "Betula;Pinus"),
        ("Birch-Pine", "Betula;Pinus"),
        ("Betula pendula\nPinus sylvestris", "Betula;Pinus"),
        ("Betula pendula/pubescens", "Betula"),
        ("Betula pendula, B. pubescens", "Betula"),
        ("Picea abies (L.) H.Karst., 1881", "Picea"),
        ("Shorea robusta Roth & Gaertner", "Shorea"),
        ("Silver birch", "Betula"),
        ("Oak, European", "Quercus"),
        ("IPÊ", "Handroanthus"),
        ("Teak", "Tectona"),
        ("Oregon pine", "Pseudotsuga"),
        ("Douglas-fir", "Pseudotsuga"),
        ("Mahogany (Khaya ivorensis)", "Khaya"),
        ("Plywood (birch, pine)", "Betula;Pinus"),
        ("Betula (birch)", "Betula"),
        ("n/a", ""),
        ("Mixed", "Mixed"),
    ],
)
def test_a_cell_gives_every_genus_that_it_names(cell, genera):
    declared = read_genera(cell)
    assert (";".join(declared.genera), declared.note, declared.fault) == (genera, "", "")


@pytest.mark.parametrize("cell", ["Silky oak", "Oak, Tasmanian", "Oak (Tasmanian)"])
def test_a_wood_that_is_only_called_oak_is_not_simply_quercus(cell):
    assert read_genera(cell).genera != ("Quercus",)


def test_an_ambiguous_trade_name_names_its_candidates(samples):
    rows = samples("id,species,Sr\na,mahogany,5\n").rows
    assert rows.genus[0] == "Mahogany"
    assert "Entandrophragma or Khaya or Swietenia" in rows.note[0]


def test_a_reference_tree_has_one_genus(reference):
    rows = reference("genus,lon,lat,Sr\nBetula/Pinus,1,2,3\n").rows
    assert (rows.genus[0], "several genera" in rows.fault[0]) == ("", True)


@pytest.mark.parametrize(
    "cell", ["African padauk", "African walnut", "Santos mahogany", "Black limba", "Sucupira preta", "Garapa roxa"]
)
def test_an_unknown_name_of_several_words_stays_whole(cell):
    assert read_genera(cell).genera == (cell,)


@pytest.mark.parametrize(
    "cell", ["Goupia glabra", "goupia glabra Aubl.", "GOUPIA GLABRA", "Goupia sp.", "Goupia Aubl.", "Goupia cf. glabra"]
)
def test_a_scientific_name_gives_its_genus_though_we_do_not_know_it(cell):
    assert read_genera(cell).genera == ("Goupia",)
