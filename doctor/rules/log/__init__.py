"""Rules that judge what a pasted log shows."""
