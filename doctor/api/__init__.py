"""The Python API, which `doctor` exports. Nothing here prints, exits or changes the caller's process."""

from doctor.api.functions import check, explain, resolve
from doctor.api.report import Finding, Plan, Report

__all__ = ["Finding", "Plan", "Report", "check", "explain", "resolve"]
