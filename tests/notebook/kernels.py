"""A real ipykernel, driven as a notebook's front end drives it."""

import contextlib
import json
import os
import re
import subprocess
import sys
import sysconfig
from typing import NamedTuple

from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

SECONDS = 300
TESTS_SITE = sysconfig.get_path("purelib")


class Output(NamedTuple):
    kinds: list  # of the outputs, in order: "stream", "error", "display_data", "execute_result"
    stdout: str
    stderr: str
    shown: list  # what was displayed, each by MIME type
    error: str  # the exception's name
    prompts: list

    @property
    def text(self):
        """What was displayed, without its line breaks."""
        return " ".join(" ".join(data["text/plain"] for data in self.shown).split())

    @property
    def commands(self):
        """The lines that a reader would copy into a cell."""
        lines = "\n".join(data["text/plain"] for data in self.shown).split("\n")
        return [line.strip() for line in lines if re.match(r"\s+[!%]\S", line)]

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def findings(self):
        return {finding["rule"]: finding for finding in self.json["findings"]}


class Kernel:
    def __init__(self, pid, client):
        self.pid, self._client = pid, client

    def run(self, code, *, answers=None, metadata=None, fails=False):
        """Without `answers`, nobody can be asked."""
        messages, prompts = [], []

        def answer(request):
            prompts.append(request["content"]["prompt"])
            self._client.input(answers[len(prompts) - 1])

        self._client.session.metadata = metadata or {}
        reply = self._client.execute_interactive(
            code,
            timeout=SECONDS,
            allow_stdin=answers is not None,
            stop_on_error=False,
            output_hook=messages.append,
            stdin_hook=answer,
        )["content"]
        assert (reply["status"] == "error") == fails, "\n".join(reply.get("traceback", ()))
        outputs = [(m["msg_type"], m["content"]) for m in messages]
        outputs = [(kind, content) for kind, content in outputs if kind not in ("status", "execute_input")]

        def written(name):
            return "".join(c["text"] for kind, c in outputs if kind == "stream" and c["name"] == name)

        shown = [content["data"] for _, content in outputs if "data" in content]
        kinds = [kind for kind, _ in outputs]
        return Output(kinds, written("stdout"), written("stderr"), shown, reply.get("ename", ""), prompts)

    def value(self, expression):
        return self.run(f"import json, os, sys; print(json.dumps({expression}))").json

    def check(self, arguments=""):
        """The findings of the magic, by rule."""
        return self.run(f"%xla_doctor check --json {arguments}").findings


@contextlib.contextmanager
def started(python, folder, variables):
    """`python` must be able to import ipykernel and the doctor. `!xla-doctor` runs the tests' Python."""
    file, _ = write_connection_file(str(folder / "kernel.json"), ip="127.0.0.1")
    path = os.pathsep.join([*map(os.path.dirname, (python, sys.executable)), os.environ["PATH"]])
    # ipykernel leaves its output descriptors alone where it sees that pytest runs it.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    variables = {**inherited, "PATH": path, "IPYTHONDIR": str(folder / "ipython"), **variables}
    command = [python, "-m", "ipykernel_launcher", "-f", file]
    with subprocess.Popen(command, env=variables, cwd=folder, stdin=subprocess.DEVNULL) as process:
        client = BlockingKernelClient(connection_file=file)
        try:
            client.load_connection_file()
            client.start_channels()
            client.kernel_info(reply=True, timeout=SECONDS)
            client.wait_for_ready(timeout=SECONDS)
            yield Kernel(process.pid, client)
        finally:
            client.stop_channels()
            process.kill()
