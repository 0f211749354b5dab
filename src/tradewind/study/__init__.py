"""Studies: training on workers, walk-forward tests and tuning."""
