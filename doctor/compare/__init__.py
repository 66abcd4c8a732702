"""Comparing environments: two days, two people's machines, or the workers of a pod."""
