"""Results, statistics and reports. Everything here reads files and never starts Ray."""
