"""Strategies: bars in, target weights out. Baselines, trained models, the gate and the model file."""
