"""Running the child under a time limit, and leaving none of its processes behind."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import sys
import time
from typing import Callable, Iterator, Mapping, Sequence

from doctor.errors import DoctorError
from doctor.selftest.transcript import Transcript

CHILD = os.path.join(os.path.dirname(os.path.abspath(__file__)), "child.py")
_GRACE_SECONDS = 0.5  # after an error, for the rest of its output
_EXIT_SECONDS = 5  # for killed processes to let go of the TPU
_LONGEST_LINE = 8192

# Its input closes when the doctor ends in any way at all, even by SIGKILL.
_GUARD = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"


def run_child(
    python: str,
    arguments: Sequence[str],
    variables: Mapping[str, str],
    timeout: float,
    on_progress: Callable[[Transcript], None] = lambda transcript: None,
) -> Transcript:
    transcript = Transcript()
    deadline = time.monotonic() + timeout
    with _guarded([python, CHILD, *arguments], variables) as child, _Lines(child) as lines:
        while child.poll() is None and time.monotonic() < deadline:
            for line in lines.read(0.05):
                transcript.hear(line)
            on_progress(transcript)
            if transcript.over:
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
        code = child.poll()

        _kill_group(child)
        deadline = time.monotonic() + _EXIT_SECONDS
        while lines.open and time.monotonic() < deadline:
            for line in lines.read(0.05):
                transcript.hear(line)

    transcript.exit_code = code
    transcript.timed_out = code is None and not transcript.over
    if code is not None and code < 0:
        transcript.signal = transcript.signal or -code
    return transcript


@contextlib.contextmanager
def _guarded(command: Sequence[str], variables: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    with contextlib.ExitStack() as cleanup:
        try:
            # A session of its own makes the child and its workers one group, which one signal ends.
            child = subprocess.Popen(
                command, env=variables, stdin=nothing, stdout=pipe, stderr=pipe, start_new_session=True
            )
        except OSError as error:
            raise DoctorError(f"cannot run {command[0]}: {error.strerror}") from None
        cleanup.callback(_reap, child)
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, str(child.pid)],
            stdin=pipe,
            stdout=nothing,
            stderr=nothing,
            start_new_session=True,
        )
        cleanup.callback(_reap, guard)
        try:
            yield child
        finally:
            _kill_group(child)  # before its guard goes


def _kill_group(leader: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(leader.pid, signal.SIGKILL)


def _reap(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with contextlib.suppress(subprocess.TimeoutExpired):  # a process stuck in a driver outlasts SIGKILL
        process.wait(_EXIT_SECONDS)
    for stream in (process.stdin, process.stdout, process.stderr):
        if stream:
            stream.close()


class _Lines:
    """The lines of both of a child's streams, as they come."""

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._selector = selectors.DefaultSelector()
        self._unfinished = {stream.fileno(): b"" for stream in (child.stdout, child.stderr) if stream}
        for descriptor in self._unfinished:
            self._selector.register(descriptor, selectors.EVENT_READ)

    def __enter__(self) -> _Lines:
        return self

    def __exit__(self, *error: object) -> None:
        self._selector.close()

    @property
    def open(self) -> bool:
        return bool(self._selector.get_map())

    def read(self, seconds: float) -> Iterator[str]:
        for key, _ in self._selector.select(seconds if self.open else 0.005):
            data = os.read(key.fd, 65536)
            if not data:
                self._selector.unregister(key.fd)
            *lines, rest = (self._unfinished[key.fd] + (data or b"\n")).split(b"\n")
            self._unfinished[key.fd] = rest[:_LONGEST_LINE]
            yield from (line[:_LONGEST_LINE].decode("utf-8", "replace").rstrip() for line in lines)
