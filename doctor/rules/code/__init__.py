"""Rules that judge what notebooks and scripts would do."""
