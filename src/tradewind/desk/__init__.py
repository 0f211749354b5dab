"""What execution and hedging share: learning one problem, its model file, and its results."""
