"""Forecasts of return, direction and volatility, each from a model fitted only on earlier labels."""
