"""Long logs of several shapes, each with a failure at its end."""

import random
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


def write_log(path: Path, shape: str, megabytes: float) -> Path:
    rng = random.Random(0)
    with open(path, "w", encoding="utf-8", newline="") as file:
        while file.tell() < megabytes * 1e6:
            numbers = ((rng.randrange(10**5), rng.randrange(8), rng.random()) for _ in range(100))
            file.writelines(shape.format(n=n, r=r, x=x, y=100 * x) for n, r, x in numbers)
        file.write(ENDING)
    return path
