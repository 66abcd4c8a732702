"""Calls that leave the file: what each means for the walk, and the event that it leaves."""

from __future__ import annotations

import re

from doctor.model.code import ANY_VERSION, PARENT, UNKNOWN, Call, Restart, Setting
from doctor.source import tensors
from doctor.source.commands import run_command, run_magic
from doctor.source.launches import follow_launch
from doctor.source.trace import Trace
from doctor.source.values import (
    MISSING,
    Arguments,
    Library,
    Opaque,
    Partial,
    Record,
    Text,
    as_text,
    exported,
    is_constant,
    probes_of,
)

_WATCHED = {
    *("torch", "torch_xla", "torchvision", "timm", "accelerate", "transformers", "sentence_transformers"),
    *("lightning", "fairscale"),
}
_WATCHED_METHODS = {"from_pretrained", "load_state_dict"}
_RUN_A_COMMAND = {
    *("os.system", "os.popen", "get_ipython().system", "get_ipython().getoutput"),
    *(f"subprocess.{name}" for name in ("run", "call", "check_call", "check_output", "Popen", "getoutput")),
}
_ONLY_READ = {"print", "pprint", "len", "str", "repr", "json", "logging", "wandb", "?"}
_RUN_A_FUNCTION = {
    *("fire.Fire", "absl.app.run", "typer.run"),
    "torch_xla.distributed.xla_multiprocessing.MpSerialExecutor().run",
}
_MAKE_A_RECORD = {"dict": "dict", "types.SimpleNamespace": "instance", "argparse.Namespace": "instance"}


def call_library(trace: Trace, target: Library, given: Arguments) -> object:
    for understand in (_python_itself, _environment, follow_launch):
        result = understand(trace, target, given)
        if result is not MISSING:
            return result
    name, method = target.name, target.name.rpartition(".")[2]
    device, elements = tensors.device_used(target, given), tensors.elements(target, given)
    if (
        device
        or name.partition(".")[0] in _WATCHED
        or method in _WATCHED_METHODS
        or "sharded_ddp" in given.keywords
    ):
        keywords = {key: exported(value) for key, value in given.keywords.items()}
        keywords.update({"**": UNKNOWN} if given.more else {})
        trace.events.append(
            Call(trace.at, name, tuple(map(exported, given.args)), keywords, device, elements)
        )
    elif name.partition(".")[0] not in _ONLY_READ:
        for value in given.values:
            if isinstance(value, Record) and not value.parents:
                trace.forget(value)  # settings, which the call may change
    if method in tensors.KEEPS_OWNER and isinstance(target.receiver, Opaque):
        return target.receiver
    result = Library(f"{name}()", given, target, elements)
    result.place = trace.at.place
    return result


def set_variable(trace: Trace, name: object, value: object) -> None:
    if isinstance(name, str):
        trace.events.append(
            Setting(trace.at, name, value if value is None or isinstance(value, str) else UNKNOWN)
        )


def _python_itself(trace: Trace, target: Library, given: Arguments) -> object:
    name, first, second = target.name, given.get("", 0), given.get("", 1)
    if name == "getattr" and len(given.args) == 2 and isinstance(second, str):
        return trace.attribute(first, second)
    if name in ("hasattr", "getattr", "dir", "vars", "inspect.signature") and isinstance(first, Library):
        return Opaque(
            frozenset({ANY_VERSION} if first.name.startswith("torch") and "(" not in first.name else ())
        )
    if name == "setattr" and isinstance(first, Record):
        trace.forget(first)
    elif name == "setattr" and isinstance(first, Library):
        trace.patched[f"{first.name}.{second}"] = given.get("", 2)
    elif name == "importlib.import_module" and isinstance(first, str):
        return Library(first)
    elif name == "importlib.util.find_spec" and isinstance(first, str) and "." not in first:
        return Opaque()  # whether a package is there says nothing of its release
    elif name == "functools.partial":
        return Partial(first, Arguments(given.args[1:], given.keywords, given.more))
    elif name in _RUN_A_FUNCTION:
        return trace.invoke(first, Arguments(more=True))
    elif name in _MAKE_A_RECORD and not given.args and not given.more:
        record = Record(_MAKE_A_RECORD[name])
        record.fields.update(given.keywords.items())
        return record
    elif name == "str" and len(given.args) == 1 and is_constant(first):
        return str(first)
    elif name == "?.split" and isinstance(target.receiver, str) and first in (None, " "):
        return tuple(target.receiver.split()[:1000])
    elif name == "?.format" and isinstance(target.receiver, str):
        trace.step(target.receiver.count("{"))
        return _formatted(target.receiver, given)
    elif name == "?.get" and isinstance(target.receiver, Record) and is_constant(first):
        return target.receiver.fields.get(first, Opaque())
    return MISSING


def _formatted(template: str, given: Arguments) -> object:
    in_turn = iter(given.args)

    def filled(field: re.Match[str]) -> str:
        value = given.keywords.get(field[1], Opaque()) if field[1] else next(in_turn, Opaque())
        return as_text(value)[:300]

    if len(template) > 1000:
        return Opaque()
    text = re.sub(r"\{([^{}]*)\}", filled, template)[:5000]
    return Text(text, probes_of(given.values)) if as_text(Opaque()) in text else text


def _environment(trace: Trace, target: Library, given: Arguments) -> object:
    name, first = target.name, given.get("args", 0)
    if name in _RUN_A_COMMAND:
        run_command(trace, first)
    elif name in ("get_ipython().run_line_magic", "get_ipython().magic"):  # as nbconvert writes a magic
        run_magic(trace, "%" + " ".join(map(as_text, given.args[:2])))
    elif _ends_the_kernel(name, first):
        if trace.at.place.cell and trace.at.process == PARENT and not trace.at.unreached:
            trace.events.append(Restart(trace.at))
    elif name == "os.chdir":
        run_command(trace, ("cd", first), lasting=True)
    elif name in ("os.environ.pop", "os.unsetenv"):
        set_variable(trace, first, None)
    elif name == "os.environ.setdefault" and isinstance(first, str):
        value = given.get("", 1)
        trace.events.append(
            Setting(trace.at, first, value if isinstance(value, str) else UNKNOWN, default=True)
        )
    elif name == "os.environ.update":
        fields = first.fields if isinstance(first, Record) else {}
        for key, value in (*fields.items(), *given.keywords.items()):
            set_variable(trace, key, value)
    else:
        return MISSING
    return Opaque()


def _ends_the_kernel(name: str, first: object) -> bool:
    kills_itself = name == "os.kill" and isinstance(first, Library) and first.name == "os.getpid()"
    return kills_itself or name.endswith(".kernel.do_shutdown")
