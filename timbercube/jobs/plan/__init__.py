"""The job that chooses which shipments to send to the lab."""
