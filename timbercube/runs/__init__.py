"""What every job shares: the cube in memory, the run folder, running on Dask, and the result."""
