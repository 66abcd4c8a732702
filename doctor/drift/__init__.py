"""Keeping the wheel index current: what the package index publishes, and where the two differ."""
