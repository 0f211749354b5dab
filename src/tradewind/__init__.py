"""Trading with deep reinforcement learning: fast, honest, and one code path from training to broker."""
