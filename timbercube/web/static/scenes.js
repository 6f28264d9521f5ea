// The maps that a run offers for what is open. A scene is what `drawMap` takes.

import { load, path, withQuery } from "./api.js";
import { MOST_PLOTS_DRAWN } from "./parts.js";

/** The part of a view that is about its map. `found` are the open sample's findings, once they have come. */
export function chosenMap(state, run, found) {
  const maps = offeredMaps(run, found), map = maps.find(({ name }) => name === state.map) ?? maps[0];
  return { maps, scene: { ...map.scene, name: map.name, run: run.name }, claimed: map.claimed && load(map.claimed) };
}

/** Only a sample's own maps carry its outline and its best fit. */
function offeredMaps(run, found) {
  const { sample, shipment, region, plots } = found ?? {}, base = path`runs/${run.name}`, maps = [];
  const claimedBy = (filter) => (run.job === "screen" ? withQuery(`${base}/plots.geojson`, { ...filter, limit: MOST_PLOTS_DRAWN }) : null);
  // One sample may fit its plot although the shipment has no result, and the plot must not then look cleared.
  const claim = { plots, labelled: true, verdict: shipment?.verdict === "not_assessed" ? shipment.verdict : null };
  if (region) {
    const [lon, lat, name] = shipment ? [sample.best_lon, sample.best_lat, "Best fit"] : [sample.lon, sample.lat, "Estimate"];
    const best = lon !== null && !sample.off_map_dominates && sample.one_origin !== false && { lon, lat, name };
    // A copied URL must show this sample even after the run is redone, so it has the ids. The row only tells twins apart.
    const layerQuery = { shipment: sample.shipment_id, row: sample.row };
    const own = (kind) => ({ ...claim, region, best, layer: `${base}/samples/${path`${sample.sample_id}`}/${kind}`, layerQuery });
    const groups = [["shipment", "Shipment", sample.shipment_id], ["supplier", "Supplier", sample.supplier]];
    const subject = run.by === "sample" ? "Sample" : "Its samples together";
    maps.push({ name: "posterior", label: `${subject}: likely origin`, scene: own("posterior") });
    maps.push({ name: "region", label: `${subject}: ground not ruled out`, scene: own("region") });
    for (const [group, label, id] of run.by === "sample" ? groups : []) {
      const layer = (kind) => ({ layer: `${base}/${group}s/${path`${id}`}/${kind}` }), claimed = claimedBy({ [group]: id });
      if (id) maps.push({ name: group, label: `${label}: its samples' origins`, scene: layer("posterior"), claimed });
      if (id) maps.push({ name: `${group}-joint`, label: `${label}: joint origin`, scene: layer("joint"), claimed });
    }
  } else {
    maps.push({ name: "posterior", label: found ? "Claimed ground" : "Countries only", scene: claim });
  }
  if (run.job === "screen") maps.push({ name: "plots", label: "All claimed plots of the batch", claimed: claimedBy({}) });
  return maps;
}
