"""Outside brokers. The built-in paper account needs none: see `live.paper`."""
