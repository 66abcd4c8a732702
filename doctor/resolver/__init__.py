"""Choosing a set of packages that works, and the commands that install it. Offline, from the index alone."""
