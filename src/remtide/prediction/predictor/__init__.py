"""Building a model for prediction from the catalogue's own terms."""
