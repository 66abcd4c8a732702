"""What `xla-doctor memory` finds."""

from doctor.model.rule import RuleInfo

HOST_RAM = RuleInfo(
    "memory-host-ram",
    "host-oom",
    "The replicas of a model need more RAM than the host has, or nearly all of it.",
    "Every replica that loads the model holds a whole copy in the host's RAM until it has moved it to its "
    "device. When RAM runs out, the kernel kills a process, and the log seldom says why. Load the model "
    "once, before the replicas start, or use SPMD, which needs one process.",
    ("terminated with signal SIGKILL", "Your session crashed after using all available RAM"),
)
DEVICE_HBM = RuleInfo(
    "memory-device-hbm",
    "device-oom",
    "Weights, gradients and optimizer state need more HBM than a device has, or nearly all of it.",
    "Without sharding, every device holds all of them, so more devices do not help, and neither does a "
    "smaller batch. Activations come on top. Shard the model, or use a narrower dtype or an optimizer with "
    "less state.",
    ("Ran out of memory in memory space hbm",),
)
