"""Findings that a command makes itself, listed here so that they have an id and a reference entry."""
