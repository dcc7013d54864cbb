"""Whether a file's steps are the environment's, and which reading of the file makes them so."""
