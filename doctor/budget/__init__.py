"""The arithmetic of memory, shared by `memory`, `check` and `explain`. It is quick to import."""

from doctor.budget.amounts import parameters_text
from doctor.budget.estimate import USUAL_REPLICAS, host_bytes, largest_model
from doctor.budget.known import known_parameters, saved_in_half

__all__ = [
    "USUAL_REPLICAS",
    "host_bytes",
    "known_parameters",
    "largest_model",
    "parameters_text",
    "saved_in_half",
]
