"""Backtests and what they show: metrics, statistics, the verdict and explanations."""
