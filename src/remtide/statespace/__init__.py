"""The state and its components, the filter and the smoother, and learning the dynamics."""
