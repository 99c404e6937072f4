"""The collector, and the tables in which it keeps statistics and past requests."""
