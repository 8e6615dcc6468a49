"""Files and frames to validated, integer-coded events; the clock, attributes and batches."""
