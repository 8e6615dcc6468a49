"""The saved model. docs/saved-format.md describes it."""
