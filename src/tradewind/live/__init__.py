"""Trading: the next orders, the paper account, brokers, the journal and the runner."""
