"""The checks of every shipment's plots and volume, which need no lab test."""
