"""A model that every replica loads for itself."""

from __future__ import annotations

from doctor.budget import host_bytes, known_parameters, parameters_text
from doctor.model.code import PARENT, Call, Launch, Symbol
from doctor.model.finding import ERROR, WARNING, Finding, Remedy
from doctor.rules.code._common import Subject, always_before, code_rule
from doctor.rules.code._models import loads_pretrained_model
from doctor.rules.define import Verdicts
from doctor.units import size_text

# With these, the weights need not all be in the host's RAM at once.
_LOADS_LIGHTLY = ("device_map", "load_in_8bit", "load_in_4bit", "quantization_config", "config", "**")
_LOAD_ONCE = (
    "Load the model once, before the launch and with the fork start method, and hand it to the workers"
    " (xmp.MpModelWrapper moves it to each device in turn). `xla-doctor memory` shows what else would fit."
)


@code_rule(
    "model-in-each-replica",
    "host-oom",
    looks_like=("process 1 terminated with signal SIGKILL", "terminated with exit code -9"),
)
def model_in_each_replica(subject: Subject) -> Verdicts:
    """Each replica loads its own copy of a model into the host's RAM.

    Eight replicas need eight copies at once, and the kernel kills a worker that does not fit, with no word
    about memory. Forked workers share a model that their parent loaded. It is an error where the model is
    known and the copies exceed this machine's RAM, and otherwise a warning.
    """
    loads = [call for call in subject.calls if loads_pretrained_model(call) and not call.at.one_rank]
    for launch in subject.launches():
        count = launch.processes if type(launch.processes) is int and launch.processes > 1 else None
        replicas = (subject.replicas if subject.on_xla(launch) else None) or count
        several = subject.forks_workers(launch)
        by_default = launch.launcher == "Lightning" and launch.device is None and not several
        if launch.launcher == "multiprocessing" or several is False or replicas == 1 or by_default:
            continue
        for call in loads:
            if call.at.process == launch.number or _on_import(call, launch, subject):
                yield _finding(call, launch, replicas, subject)


def _on_import(call: Call, launch: Launch, subject: Subject) -> bool:
    """A spawned worker runs the script's top level again."""
    top_level = call.at.process == PARENT and not (call.at.main_only or call.at.unreached)
    spawned = launch.start_method == "spawn" and launch.at.main_only and not subject.program.notebook
    return top_level and spawned and subject.program.compatible(call.at, launch.at)


def _finding(call: Call, launch: Launch, replicas: int | None, subject: Subject) -> Finding:
    name = call.args[0] if call.args else call.keywords.get("pretrained_model_name_or_path")
    model = name[:100] if isinstance(name, str) else "the model"
    parameters, ram = known_parameters(model), subject.env.system.ram_bytes
    evidence = [f"The launch is at {launch.at.place}."]
    if call.at.process == PARENT:
        evidence.append("Under the spawn start method, each worker runs the script's top level again.")
    too_big = False
    if parameters and replicas:
        method = "spawn" if launch.start_method == "spawn" else "fork"
        dtype = _dtype(call, subject)
        need = host_bytes(parameters, replicas, dtype=dtype, start_method=method)
        about = "about" if dtype == "fp32" else "at least"
        capacity = f", and this machine has {size_text(ram)}" if ram else ""
        evidence.append(
            f"{replicas} copies of {parameters_text(parameters)} parameters need {about} {size_text(need)}"
            f" of RAM{capacity}."
        )
        too_big = ram is not None and need > ram
    certain = always_before(call, launch) and subject.forks_workers(launch) and not launch.at.unreached
    fails = too_big and certain and not any(key in call.keywords for key in _LOADS_LIGHTLY)
    return Finding(
        ERROR if fails else WARNING,
        f"Each replica loads its own copy of {model}" + (", and they do not fit in RAM" if fails else ""),
        tuple(evidence),
        Remedy(_LOAD_ONCE),
        where=str(call.at.place),
    )


def _dtype(call: Call, subject: Subject) -> str:
    """Where it cannot be told, the smaller one, so that no error is made of a guess."""
    given = call.keywords.get("dtype") or call.keywords.get("torch_dtype")
    if given is None:
        return "bf16" if subject.behaves("from-pretrained-keeps-the-saved-dtype") else "fp32"
    return "fp32" if given in ("float32", Symbol("torch.float32"), Symbol("torch.float")) else "bf16"
