"""The program that the examined interpreter runs, started by its path.

It must stay valid Python 3.6, and import nothing of the doctor's. It judges nothing: it writes events to
standard output, one marked line of JSON each, and `transcript` reads them.

Arguments: `cpu REPLICAS`, `tpu all` or `tpu one`.
"""

import os
import sys

# Python puts a script's folder first on the path, where our modules would hide the user's.
if __name__ == "__main__" and os.path.realpath(sys.path[0]) == os.path.dirname(os.path.realpath(__file__)):
    del sys.path[0]

import concurrent.futures
import hashlib
import importlib
import inspect
import json
import multiprocessing.process
import resource
import signal
import socket
import threading
import time
import traceback
from typing import Any, List

MARK = "@xla-doctor-selftest "
# A sum travels as base-256 digits, which even bfloat16 holds exactly, however many replicas there are.
DIGIT_BITS = 8

workers: List[Any] = []
# After a fork, the first forward or backward pass rebuilds torch's autograd engine, without a lock. Replicas
# that are threads of one process (on the CPU, v2 and v3) crash or hang if two of them get there together.
autograd_lock = threading.Lock()


def emit(event: str, **fields: Any) -> None:
    # One short write, so that the lines of several processes never mix.
    os.write(1, ("\n" + MARK + json.dumps(dict(fields, event=event)) + "\n").encode())


def emit_error(error: BaseException, **fields: Any) -> None:
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    os.write(2, text.encode("utf-8", "replace"))
    first_line = str(error).strip().partition("\n")[0]
    emit("error", text=f"{type(error).__name__}: {first_line}"[:300], **fields)


def emit_launch_error(error: BaseException) -> None:
    if workers:
        time.sleep(0.2)  # a worker's pipes close a moment before its exit code can be read
    for code in [worker.exitcode for worker in workers]:
        if code and code < 0 and code != -signal.SIGTERM:  # SIGTERM is the launcher stopping the rest
            emit("killed", signal=-code)
            return  # the error says only that a worker has gone
    emit_error(error)


def watch_workers() -> None:
    """torch_xla drops the signal that killed a worker, and holds one's error back while the rest wait."""
    process: Any = multiprocessing.process.BaseProcess
    pool: Any = concurrent.futures.ProcessPoolExecutor
    start, submit = process.start, pool.submit

    def start_and_keep(worker: Any) -> None:
        start(worker)
        workers.append(worker)

    def on_done(future: Any) -> None:
        if not future.cancelled() and future.exception():
            emit_launch_error(future.exception())

    def submit_and_watch(*args: Any, **kwargs: Any) -> Any:
        future = submit(*args, **kwargs)
        future.add_done_callback(on_done)
        return future

    process.start, pool.submit = start_and_keep, submit_and_watch


def find(*names: str) -> Any:
    """The first of these names under torch_xla that this release has, each written "module:attribute"."""
    for name in names:
        module, _, attribute = name.partition(":")
        path = ("torch_xla." + module).rstrip(".")
        try:
            found = getattr(importlib.import_module(path), attribute, None)
        except ModuleNotFoundError as error:
            if not (path + ".").startswith(f"{error.name}."):
                raise
        else:
            if found is not None:
                return found
    return None


def xla_device() -> Any:
    return find(":device", "core.xla_model:xla_device")()


def sync() -> None:
    find(":sync", "core.xla_model:mark_step")()


def hardware(device: Any) -> str:
    name = find("core.xla_model:xla_device_hw")
    real = name(device) if name else find("core.xla_model:xla_real_devices")([str(device)])[0]
    return str(real).partition(":")[0]


def contribution(ordinal: int, world: int) -> List[float]:
    return [float((1 << ordinal >> shift) % (1 << DIGIT_BITS)) for shift in range(0, world, DIGIT_BITS)]


def emit_sum(ordinal: int, tensor: Any) -> None:
    digits = tensor.cpu().tolist()
    if not all(float(digit).is_integer() for digit in digits):
        raise ArithmeticError(f"a sum of whole numbers came back as {digits[:8]}")
    emit("sum", replica=ordinal, sum=sum(int(digit) << DIGIT_BITS * n for n, digit in enumerate(digits)))


def emit_weights(ordinal: int, tensor: Any) -> None:
    values = tensor.detach().cpu().tolist()
    digest = hashlib.sha256(repr(values).encode()).hexdigest()
    emit("weights", replica=ordinal, digest=digest, low=min(values), high=max(values))


def example(ordinal: int, world: int) -> List[float]:
    """Each replica's example moves one weight alone, so all weights reach 1/world only by averaging."""
    return [float(n == ordinal) for n in range(world)]


def backward(examples: Any) -> Any:
    """A linear model and its optimizer, with gradients. Nothing is random: on v2 and v3 two replicas are
    threads that share one generator."""
    import torch

    with autograd_lock:  # nothing in here waits for another replica
        weights = torch.zeros(examples.shape[1]).to(examples.device).requires_grad_()
        optimizer = torch.optim.SGD([weights], lr=0.5)
        error = (examples * weights).sum(1) - 1
        (error * error).mean().backward()
    return weights, optimizer


def sum_among_threads(tensor: Any, world: int, scale: float = 1.0) -> Any:
    """On the CPU `all_reduce` aborts or hangs. Scattering `world` copies leaves each replica a whole sum."""
    return find("core.xla_model:reduce_scatter")(
        "sum",
        tensor.repeat(world),
        scale,
        0,
        world,
        groups=[list(range(world))],
        pin_layout=False,
        channel_id=1,
        use_global_device_ids=True,
    )


def replica(ordinal: int, how: str) -> None:
    """One replica's work. `how` is "all-reduce", "reduce-scatter", or "alone" for no collective."""
    try:
        import torch
        import torch_xla.core.xla_model as xm

        device = xla_device()
        world = 1 if how == "alone" else find("runtime:world_size", "core.xla_model:xrt_world_size")()
        emit("replica", replica=ordinal, world=world, device=hardware(device))

        if how != "alone":
            total = torch.tensor(contribution(ordinal, world)).to(device)
            if how == "reduce-scatter":
                total = sum_among_threads(total, world)
            else:
                xm.all_reduce("sum", [total])  # every release takes a list, and reduces it in place
            sync()
            emit_sum(ordinal, total)

        weights, optimizer = backward(torch.tensor([example(ordinal, world)]).to(device))
        if how == "all-reduce":
            xm.optimizer_step(optimizer)
        else:
            if how == "reduce-scatter":
                weights.grad = sum_among_threads(weights.grad, world, 1 / world)
            optimizer.step()
        sync()
        emit_weights(ordinal, weights)
    except Exception as error:
        emit_error(error, replica=ordinal)  # at once: the others may now wait for this one for ever
        raise


def run_spawn(how: str, nprocs: Any) -> None:
    spawn = find("distributed.xla_multiprocessing:spawn")
    pjrt_spawn = find("_internal.pjrt:spawn", "experimental.pjrt:spawn")
    if pjrt_spawn and not takes(pjrt_spawn, "start_method"):
        os.chdir("/")  # it never forks, and a fresh `python -c` would import from the current folder
    watch_workers()
    try:
        # Only None means "all" in every release. Forking spares each worker the import.
        spawn(replica, args=(how,), nprocs=nprocs, start_method="fork")
    except SystemExit as stop:  # how the oldest releases end a run of one process
        if stop.code:
            raise


def run_spmd() -> None:
    """The same work as one program whose rows are spread over the devices. XLA adds the all-reduces."""
    import torch

    os.environ["XLA_USE_SPMD"] = "1"
    make_mesh, mark_sharding, sharded = (
        find("distributed.spmd:" + name, "experimental.xla_sharding:" + name)
        for name in ("Mesh", "mark_sharding", "XLAShardedTensor")
    )
    device, world = xla_device(), find("runtime:global_runtime_device_count")()
    mesh = make_mesh(list(range(world)), (world, 1))

    def spread(row: Any) -> Any:
        rows = torch.tensor([row(ordinal, world) for ordinal in range(world)]).to(device)
        mark_sharding(rows, mesh, (0, 1))
        return rows

    def on_each_device(tensor: Any) -> Any:
        sync()
        find("core.xla_model:wait_device_ops")()
        for shard in sharded(tensor.detach()).local_shards:
            kind, ordinal = shard.shard_device.split(":")
            yield kind, int(ordinal), shard.data

    contributions = spread(contribution)
    for kind, ordinal, _ in on_each_device(contributions):
        emit("replica", replica=ordinal, world=world, device=kind)
    for _, ordinal, total in on_each_device(contributions.sum(0)):
        emit_sum(ordinal, total)
    weights, optimizer = backward(spread(example))
    optimizer.step()
    for _, ordinal, copy in on_each_device(weights):
        emit_weights(ordinal, copy)


def takes(function: Any, parameter: str) -> bool:
    return function is not None and parameter in inspect.signature(function).parameters


def wants_spmd() -> bool:
    is_spmd = find("runtime:is_spmd")
    return bool(is_spmd and is_spmd())


def run_on_cpu(replicas: int) -> None:
    if takes(find("core.xla_model:reduce_scatter"), "use_global_device_ids") and not wants_spmd():
        emit("method", method="spawn", device="CPU")
        run_spawn("reduce-scatter" if replicas > 1 else "all-reduce", None)
    elif find("runtime:is_spmd"):
        emit("method", method="spmd", device="CPU")
        run_spmd()
    else:
        emit("method", method="one-device", device="CPU")
        del os.environ["CPU_NUM_DEVICES"]
        if not find("runtime:device_type", "experimental.pjrt:device_type"):
            serve_xrt_on_cpu()
        replica(0, "alone")


def serve_xrt_on_cpu() -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    del os.environ["PJRT_DEVICE"]
    os.environ.setdefault("XRT_DEVICE_MAP", "CPU:0;/job:localservice/replica:0/task:0/device:XLA_CPU:0")
    os.environ.setdefault("XRT_WORKERS", f"localservice:0;grpc://localhost:{port}")


def run_on_tpu(one: bool) -> None:
    # Nothing here may touch a device: a parent that has one can no longer start replicas.
    device_type = find("runtime:device_type", "experimental.pjrt:device_type")
    chosen = device_type() if device_type else None  # None: XRT, which only its replicas can ask
    if chosen not in (None, "TPU"):
        emit("method", device=chosen)
    elif wants_spmd():
        emit("method", method="spmd", device=chosen, hosts=count_hosts())
        run_spmd()
    else:
        emit("method", method="spawn", device=chosen, hosts=count_hosts() if chosen and not one else 1)
        run_spawn("all-reduce", 1 if one else None)


def count_hosts() -> int:
    try:
        return len(find("_internal.tpu:get_worker_ips", "experimental.tpu:get_worker_ips")())
    except Exception:  # The launch asks the same question, and its failure is the one to report.
        return 1


def main(task: str, size: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not leave gigabytes in the user's folder
    try:
        for module in ("torch", "torch_xla"):
            emit("importing", module=module)
            importlib.import_module(module)
        importlib.import_module("torch_xla.core.xla_model")
        emit("loaded")
        if task == "cpu":
            run_on_cpu(int(size))
        else:
            run_on_tpu(size == "one")
        emit("done")
    except (Exception, SystemExit) as error:
        emit_launch_error(error)
    os._exit(0)  # torch takes a second to shut down, which would prove nothing


if __name__ == "__main__":
    main(*sys.argv[1:])
