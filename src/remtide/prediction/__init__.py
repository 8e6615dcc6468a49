"""Who is next, the predictor, simulation, forecasts, backtests and scores."""
