"""What `%xla_doctor` reports about its own work."""

from doctor.model.rule import RuleInfo

VARIABLES_CHANGED = RuleInfo(
    "kernel-variables-changed",
    None,
    "'%xla_doctor fix' set or cleared variables in this kernel.",
    "The change lasts until the kernel restarts, so put the lines that it shows at the top of the notebook. "
    "Where the old values have already been read, this is a warning, and the kernel needs a restart too.",
)
