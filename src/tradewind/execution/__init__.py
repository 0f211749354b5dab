"""Working a large order."""
