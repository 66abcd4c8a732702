"""The arithmetic of memory, shared by `memory`, `check` and `explain`. It is quick to import."""

from doctor.budget.amounts import parameters_text
from doctor.budget.estimate import host_bytes, largest_model
from doctor.budget.known import known_parameters

__all__ = ["host_bytes", "known_parameters", "largest_model", "parameters_text"]
