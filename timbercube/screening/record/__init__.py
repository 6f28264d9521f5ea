"""A shipment's record: all that the runs of a history and this batch say of it.

Each run stores only the rows that it was given, so leaving a run out of the history takes back all that it brought.
`history` finds the earlier runs, and `identity` tells which of their shipments are the same. `replay` reads a
shipment's rows run by run, `values` joins each sample's measurements, and `ground` brings back the plots that were
claimed. `joining` takes those steps for a batch.
"""
