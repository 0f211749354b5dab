"""Learning algorithms. They see only the environment protocol, and know nothing of markets."""
