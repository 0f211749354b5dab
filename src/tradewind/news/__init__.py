"""Headlines: their sentiment, and the features made of it."""
