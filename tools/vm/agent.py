# SPDX-License-Identifier: GPL-2.0
"""Processes in a guest: the host's end of agent.c."""

from __future__ import annotations

import contextlib
import enum
import itertools
import os
import re
import signal
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass

HEADER = struct.Struct("<III")
MAX_DATA = 65536


class Message(enum.IntEnum):
    READY, STDOUT, STDERR, STARTED, EXITED, START, STDIN, SIGNAL, READ_FILE, WRITE_FILE = range(10)


class GuestError(Exception):
    """A command failed, or its node did."""


class Timeout(GuestError):
    pass


@dataclass(frozen=True)
class Result:
    status: int  # the exit status, or minus the signal
    stdout: str
    stderr: str


class Agent:
    """One boot's control channel. Any thread may use it."""

    def __init__(self, name: str, channel: socket.socket, slow: float) -> None:
        self.name = name
        self.slow = slow
        self.ready = False
        self.dead = False
        self.running: dict[int, Process] = {}
        self.changed = threading.Condition()
        self._channel = channel
        self._sending = threading.Lock()
        self._jobs = itertools.count(1)
        threading.Thread(target=self._receive, daemon=True).start()

    def start(self, command: str, kind: Message = Message.START) -> Process:
        process = Process(self, next(self._jobs), command.replace("\0", " "))
        self.running[process.job] = process
        self.send(kind, process.job, command.encode())
        return process

    def send(self, kind: Message, job: int, data: bytes) -> None:
        # A dead node is reported by whoever waits for it.
        with self._sending, contextlib.suppress(OSError):
            self._channel.sendall(HEADER.pack(kind, job, len(data)) + data)

    def wait(self, done: Callable[[], bool], timeout: float, what: Callable[[], str]) -> None:
        with self.changed:
            if not self.changed.wait_for(lambda: done() or self.dead, timeout * self.slow):
                raise Timeout(f"{self.name}: waited {timeout * self.slow:g} s for {what()}")
            if not done():
                raise GuestError(f"{self.name} died before {what()}")

    def _receive(self) -> None:
        with self._channel, self._channel.makefile("rb") as stream:
            with contextlib.suppress(OSError, struct.error):
                while True:
                    kind, job, length = HEADER.unpack(stream.read(HEADER.size))
                    self._dispatch(kind, job, stream.read(length))
        with self.changed:
            self.dead = True
            self.changed.notify_all()

    def _dispatch(self, kind: int, job: int, data: bytes) -> None:
        with self.changed:
            if kind == Message.READY:
                self.ready = True
            elif process := self.running.get(job):
                process.deliver(kind, data)
                if process.status is not None:
                    del self.running[job]
            self.changed.notify_all()


class Process:
    """A bash command line in a guest. Timeouts are in seconds, times Machine.slow."""

    def __init__(self, agent: Agent, job: int, command: str) -> None:
        self.job = job
        self.command = command
        self.status: int | None = None
        self.output = bytearray()
        self.errors = bytearray()
        self._agent = agent
        self._pid = 0
        self._consumed = 0

    def __str__(self) -> str:
        tails = (("stdout", self.stdout), ("stderr", self.stderr))
        return f"`{self.command}`" + "".join(f"\n  {name}: {line}" for name, text in tails
                                             for line in text.splitlines()[-12:])

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.errors.decode(errors="replace")

    @property
    def pid(self) -> int:
        self._agent.wait(lambda: self._pid != 0, 30, lambda: f"the start of {self}")
        return self._pid

    def wait(self, timeout: float = 30, check: bool = True) -> Result:
        self._agent.wait(lambda: self.status is not None, timeout, lambda: f"the end of {self}")
        assert self.status is not None
        if check and self.status:
            raise GuestError(f"{self._agent.name}: status {self.status} from {self}")
        return Result(self.status, self.stdout, self.stderr)

    def readline(self, timeout: float = 30) -> str:
        """Returns the next line of stdout with its newline, or "" at the end."""
        self._agent.wait(lambda: self.status is not None or self._line_end() > 0, timeout,
                         lambda: f"a line from {self}")
        return self._consume(self._line_end() or len(self.output)).decode(errors="replace")

    def read(self) -> bytes:
        """Returns the stdout that has arrived and not been read, without waiting."""
        return bytes(self._consume(len(self.output)))

    def expect(self, pattern: str, timeout: float = 30) -> re.Match[str]:
        """Reads stdout up to the first line in which the regular expression is found."""
        found: list[re.Match[str]] = []

        def scan() -> bool:
            while not found and (end := self._line_end()):
                if match := re.search(pattern, self._consume(end).decode(errors="replace")):
                    found.append(match)
            return bool(found) or self.status is not None

        self._agent.wait(scan, timeout, lambda: f"{pattern!r} from {self}")
        if not found:
            raise GuestError(f"{self._agent.name}: status {self.status} and no {pattern!r} "
                             f"from {self}")
        return found[0]

    def write(self, data: str | bytes) -> None:
        raw = data.encode() if isinstance(data, str) else data
        for start in range(0, len(raw), MAX_DATA):
            self._agent.send(Message.STDIN, self.job, raw[start:start + MAX_DATA])

    def close_stdin(self) -> None:
        self._agent.send(Message.STDIN, self.job, b"")

    def signal(self, number: int = signal.SIGTERM) -> None:
        """Signals the command's process group."""
        self._agent.send(Message.SIGNAL, self.job, bytes([number]))

    def deliver(self, kind: int, data: bytes) -> None:
        if kind == Message.STDOUT:
            self.output += data
        elif kind == Message.STDERR:
            self.errors += data
        elif kind == Message.STARTED:
            self._pid, = struct.unpack("<i", data)
        else:
            self.status = os.waitstatus_to_exitcode(*struct.unpack("<i", data))

    def _line_end(self) -> int:
        return self.output.find(b"\n", self._consumed) + 1

    def _consume(self, end: int) -> bytearray:
        start, self._consumed = self._consumed, end
        return self.output[start:end]
