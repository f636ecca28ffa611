"""Parsing times, and time zones, durations and calendars."""
