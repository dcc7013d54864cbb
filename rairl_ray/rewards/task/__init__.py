"""The task reward: a few named terms that rank the expert above weaker behaviour."""
