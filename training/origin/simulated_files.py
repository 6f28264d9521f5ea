"""The simulated world as the tables and plots that a user would bring."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.geometry import mapping

from timbercube.cube.sphere import KM_PER_DEGREE, distance_km, to_xyz
from timbercube.inputs.regions import countries
from timbercube.training.origin.simulation import ANALYTES, GENERA, TREES, World, forest_places, sampling_sets

LAB = "simulated"
WATCHED = ("RU", "BY")
HEADERS = {name: f"{name} (‰)" if name.startswith("d") else f"{name} (mg/kg)" for name in ANALYTES}


@dataclass(frozen=True)
class Trade:
    """`truth` says for each shipment whether it lies, and where its wood grew."""

    samples: pd.DataFrame
    plots: dict[str, Any]
    truth: pd.DataFrame


def country_codes(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    return np.array([*countries().codes, ""])[countries().at(lon, lat)]


def squares(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Plots of four hectares."""
    half = 0.1 / KM_PER_DEGREE
    wide = half / np.cos(np.radians(lat))
    return shapely.box(*np.round([lon - wide, lat - half, lon + wide, lat + half], 6))


def plot_collection(ids: Iterable[str], codes: Iterable[str], lon: np.ndarray, lat: np.ndarray) -> dict[str, Any]:
    """GeoJSON of four-hectare plots, each with its id and the code of its declared country."""
    features = [
        {"type": "Feature", "properties": {"plot_id": plot, "ProducerCountry": code}, "geometry": mapping(shape)}
        for plot, code, shape in zip(ids, codes, squares(lon, lat), strict=True)
    ]
    return {"type": "FeatureCollection", "features": features}


def measured(world: World, table: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A new tree for each row's `genus`, `lon` and `lat`."""
    values = np.empty((len(table), len(ANALYTES)))
    for genus, rows in table.groupby("genus").indices.items():
        values[rows] = world.measure(str(genus), table["lon"].to_numpy()[rows], table["lat"].to_numpy()[rows], rng)
    return pd.DataFrame(values.round(4), table.index, list(ANALYTES))


def reference(world: World, rng: np.random.Generator) -> pd.DataFrame:
    parts = []
    for genus in GENERA:
        lon, lat, number = sampling_sets(genus, rng)
        site = [f"{genus}-{each + 1:03}" for each in number]
        parts.append(pd.DataFrame({"genus": genus, "lon": lon.round(4), "lat": lat.round(4), "site": site}))
    table = pd.concat(parts, ignore_index=True)[:TREES]
    table.insert(0, "sample_id", [f"SIM-R{row + 1:03}" for row in range(len(table))])
    table = table.assign(country=country_codes(table["lon"].to_numpy(), table["lat"].to_numpy()), lab=LAB)
    return table.join(measured(world, table, rng))


def trade(world: World, rng: np.random.Generator, shipments: int, lying: float, most_samples: int = 3) -> Trade:
    """Every shipment declares a plot outside the watched countries. Most liars' wood grew inside them."""
    table = pd.DataFrame({"genus": rng.choice(list(GENERA), shipments, p=[0.45, 0.08, 0.3, 0.17])})
    table["lies"] = rng.permutation(shipments) < round(lying * shipments)
    declared, grown = np.empty((2, 2, shipments))
    for genus, rows in table.groupby("genus").indices.items():
        places = np.array(forest_places(str(genus), 4 * len(rows) + 500, rng))
        watched = np.isin(country_codes(*places), WATCHED)
        declared[:, rows] = grown[:, rows] = places[:, ~watched][:, : len(rows)]
        for row in rows[table["lies"].to_numpy()[rows]]:
            far = distance_km(to_xyz(*places), to_xyz(*declared[:, row])) > 150
            grown[:, row] = places[:, rng.choice(len(far), p=(odds := far * np.where(watched, 5, 1)) / odds.sum())]
    country = country_codes(*declared)
    table["shipment_id"] = [f"SIM-{row + 1:05}" for row in range(shipments)]
    table["supplier"] = [f"Simulated supplier {code}-{rng.integers(1, 4)}" for code in country]
    table["claim"] = [f"P-{row + 1:05}" for row in range(shipments)]
    table["lon"], table["lat"] = grown.round(4)
    plots = plot_collection(table["claim"], country.tolist(), *declared)
    boards = table.loc[table.index.repeat(rng.integers(1, most_samples + 1, shipments))].reset_index(drop=True)
    boards["sample_id"] = boards["shipment_id"] + "-" + (boards.groupby("shipment_id").cumcount() + 1).astype(str)
    samples = boards[["sample_id", "shipment_id", "supplier", "genus", "claim"]].assign(lab=LAB)
    truth = table[["shipment_id", "lies", "lon", "lat"]].assign(country=country_codes(*grown))
    return Trade(samples.join(measured(world, boards, rng)), plots, truth)


def with_repeat_liars(trade: Trade, rng: np.random.Generator, traders: int, lies: int, honest: int) -> Trade:
    """Hand some shipments over to new traders, each of whom then has `lies` false shipments and `honest` true ones."""
    trader_of: dict[str, str] = {}
    for is_false, each in ((True, lies), (False, honest)):
        chosen = rng.permutation(trade.truth["shipment_id"][trade.truth["lies"] == is_false])[: traders * each]
        trader_of |= {shipment: f"Simulated trader {index % traders + 1}" for index, shipment in enumerate(chosen)}
    supplier = trade.samples["shipment_id"].map(trader_of).fillna(trade.samples["supplier"])
    return replace(trade, samples=trade.samples.assign(supplier=supplier))


def late_files(world: World, trade: Trade, caught: list[str], rng: np.random.Generator) -> Trade:
    """How two of the `caught` liars answer, of those whose wood grew outside the watched countries.

    One sends a board that really is from its plot. The other sends its sheet again, with the plot moved to where the
    wood grew.
    """
    truth = trade.truth.set_index("shipment_id").loc[caught]
    topped_up, refiled = truth.index[~truth["country"].isin(WATCHED)][:2]
    board, again = (trade.samples[trade.samples["shipment_id"] == each] for each in (topped_up, refiled))
    plots = {each["properties"]["plot_id"]: each for each in trade.plots["features"]}
    declared = shapely.geometry.shape(plots[board["claim"].iloc[0]]["geometry"]).centroid
    board = board[:1].assign(sample_id=f"{topped_up}-late")
    board = board.assign(**measured(world, board.assign(lon=declared.x, lat=declared.y), rng))
    grown = truth.loc[[refiled]]
    moved = plot_collection(again["claim"][:1], grown["country"], grown["lon"].to_numpy(), grown["lat"].to_numpy())
    return Trade(pd.concat([board, again]), moved, trade.truth)
