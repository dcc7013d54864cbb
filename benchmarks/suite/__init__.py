"""Tasks of several kinds, with scripted experts, on which one set of defaults is judged."""
