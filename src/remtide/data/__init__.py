"""Tables to validated, integer-coded events; the clock, attributes, the risk set and batches."""
