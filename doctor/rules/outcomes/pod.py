"""What `check --hosts` and `diff` say about several machines."""

from doctor.model.rule import RuleInfo

LIBTPU_DIFFERS = RuleInfo(
    "pod-libtpu-differs",
    "libtpu-mismatch",
    "The workers of a pod have different releases of libtpu.",
    "The workers start the slice together, and one with another libtpu, or none, can hang them all without "
    "an error. It happens when an install ran on some workers only, or failed on one. Install the same "
    "release on every worker.",
)
XLA_DIFFERS = RuleInfo(
    "pod-torch-xla-differs",
    "torch-xla-mismatch",
    "The workers of a pod have different releases of torch_xla.",
    "Each worker compiles the program for itself, and the collectives need the same program on all of them. "
    "Install the same release on every worker.",
)
WORKERS_DIFFER = RuleInfo(
    "pod-workers-differ",
    None,
    "The workers of a pod differ in Python, a package, the TPU or a variable.",
    "That may be harmless, but it shows that they were not set up alike, and a worker that takes another "
    "path through the code leaves the others waiting. A worker's number, paths, pip and RAM do not count.",
)
HOST_NOT_EXAMINED = RuleInfo(
    "pod-host-not-examined",
    None,
    "A host could not be reached, or its Python did not answer.",
    "Nothing is known of it, so the pod cannot be called healthy. 'ssh HOST python3 -V' must work without "
    "asking for a password or about the host's key.",
    ("Permission denied (publickey)", "Host key verification failed"),
)
REPORT_UNREAD = RuleInfo(
    "diff-report-unread",
    None,
    "A report is broken, or a worker gave none.",
    "The others were compared without it, and it may be the odd one. Reports break when they are cut short, "
    "or when several machines print indented JSON to one terminal at once. Send the output to a pipe or a "
    "file, where each report takes one line.",
)
