"""State components, the filter and smoother, and learning their noise."""
