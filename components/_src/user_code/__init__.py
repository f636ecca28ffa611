"""Finding, storing and running users' functions."""
