"""From a table of reference trees to a rejected shipment's map, with nothing written to disk but the figure.

Run it where `timbercube demo demo` has made its simulated files. Editors and Jupytext open each `# %%` as a cell.
"""

# %% Build a cube from a GeoDataFrame of points.
import geopandas
import matplotlib.pyplot as plt
import pandas as pd

import timbercube

trees = pd.read_csv("demo/reference.csv").query("genus == 'Betula'")
trees = geopandas.GeoDataFrame(trees, geometry=geopandas.points_from_xy(trees.pop("lon"), trees.pop("lat")), crs=4326)
cube = timbercube.build(trees, name="Simulated birch", resolution=0.5)

# %% What it expects of new wood, in the lab's units.
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.5), layout="constrained")
for axes, layer in ((left, cube.expected), (middle, cube.spread)):
    layer.sel(genus="Betula", analyte="d18O").plot(ax=axes)
    axes.set_title(f"Simulated birch: {layer.name} δ18O")

# %% Screen samples whose geometry is their claim.
samples = pd.read_csv("demo/samples.csv").query("genus == 'Betula'")
plots = geopandas.read_file("demo/plots.geojson")[["plot_id", "geometry"]].rename(columns={"plot_id": "claim"})
run = timbercube.screen(cube, plots.merge(samples, on="claim", how="right"))
print(run.shipments[["shipment_id", "verdict", "p_value"]].head())

# %% Where the most suspect shipment grew, and where it claims to have grown.
suspect = run.shipments["shipment_id"].iloc[0]
run.posterior(suspect).plot(ax=right)
claimed = run.plot_shapes.query("shipment_id == @suspect")
claimed.representative_point().plot(ax=right, color="red", aspect=None)
right.set_title(f"Origin of {suspect}, and its claim in red")
figure.savefig("notebook.png")
