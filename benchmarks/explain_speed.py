"""How fast `explain` reads logs of several shapes, how its time grows, and how much memory it takes.

Each run is the whole command in a child, start-up included, and is timed by the CPU time that it used.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

ENDING = "Ran out of memory in memory space hbm\n"
FRAME = '  File "/usr/lib/python3.10/site-packages/torch_xla/core/xla_model.py", line {n}, in mark_step\n'
STEP = "| Training Device=xla:0/{r} Epoch=1 Step={n} Loss={x:.5f} Rate={y:.2f} Time=10:11:12\n"
SHAPES = {
    "training log": STEP,
    "one line": STEP.replace("\n", " "),
    "prefixes and colours": "2025-03-04T10:11:12.{n}Z [rank{r}]: \x1b[32mINFO\x1b[0m 🚀 " + STEP,
    "progress bars": "\r {r}0%|███████▌  | {n}/100000 [00:13<01:22, {y:.2f}it/s, loss={x:.3f}]",
    "tracebacks": "Traceback (most recent call last):\n"
    + FRAME * 5
    + "RuntimeError: Check failed: {n} == {r}\n",
    "pip": "Requirement already satisfied: numpy>=1.{r} in /usr/lib/python3.10/site-packages (1.26.4)\n"
    "Downloading pkg{n}-1.{n}-cp310-cp310-linux_x86_64.whl (1.{r} MB)\n",
}


def write_log(path, shape, megabytes):
    rng = random.Random(0)
    with open(path, "w", encoding="utf-8", newline="") as file:
        while file.tell() < megabytes * 1e6:
            numbers = ((rng.randrange(10**5), rng.randrange(8), rng.random()) for _ in range(100))
            file.writelines(shape.format(n=n, r=r, x=x, y=100 * x) for n, r, x in numbers)
        file.write(ENDING)


def measure(path):
    """Seconds, and peak megabytes."""
    command = [sys.executable, "-m", "doctor", "explain", "--json", str(path)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        answer = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    assert b"device-oom" in answer, answer
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=40)
    size = parser.parse_args().megabytes
    print(f"| {size:g} MB of | MB/s | Time, to that of a tenth | Peak MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.txt")
        for name, shape in SHAPES.items():
            write_log(path, shape, size / 10)
            tenth, _ = measure(path)
            write_log(path, shape, size)
            seconds, peak = measure(path)
            print(f"| {name} | {size / seconds:.1f} | {seconds / tenth:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
