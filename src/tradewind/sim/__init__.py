"""The simulator: one step of `plan`, `fill` and `book`, shared by training, backtests and live trading."""
