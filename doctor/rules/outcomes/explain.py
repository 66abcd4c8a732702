"""What `explain` says when it names no cause."""

from doctor.model.rule import RuleInfo

UNKNOWN_FAILURE = RuleInfo(
    "explain-unknown-failure",
    None,
    "The text shows a failure, and nothing in it points to the environment.",
    "The error matches no known fault of an installation or a launch. Shapes, types, tensors left on the CPU "
    "and bugs in libraries all fail this way. Ask for the smallest code that shows it, and for a run with "
    "one process.",
)
TOO_LITTLE = RuleInfo(
    "explain-too-little",
    None,
    "The text says too little to name a cause.",
    "It shows no error, and its versions, if any, do not conflict. That does not make the machine healthy: "
    "ask for the whole output, and for the report of 'xla-doctor check --markdown'.",
)
UNREAD = RuleInfo(
    "explain-unread",
    None,
    "A part of the text was not read.",
    "It is reported among the skipped checks. Explain that part by itself.",
)
