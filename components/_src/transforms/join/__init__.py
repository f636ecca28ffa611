"""Joins a second table to rows: by key, as of a time, or by counting its rows as events."""
