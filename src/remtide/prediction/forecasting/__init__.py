"""Forecasts of the next batches, and backtests of them."""
