"""Parsing in a process of its own, so that a file which hangs or crashes a library costs only itself."""

import gc
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self

from recall.parsers import format_of, parse
from recall.parsers.document import Document, EmptyFile, OversizedFile, Section, UnreadableFile
from recalld_core.limits import Limits

COLLECT_AFTER = 1_000_000
"""A parser keeps most of the objects that it makes, so looking for garbage more often only costs time."""
_FAULTS = {kind.__name__: kind for kind in (UnreadableFile, EmptyFile, OversizedFile)}


class Reader:
    """Starts its process at the first file, keeps it for the next, and replaces it after a failure."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def read(self, content: bytes, *, name: str, encoding: str | None = None) -> Document:
        """Parse a file. `encoding` names the encoding of a text format, which is otherwise detected."""
        check_file(name=name, size=len(content), limits=self._limits)
        process, pipe = self._child = self._child or self._start()
        try:
            pipe.send((name, content, encoding))
            answer = json.loads(pipe.recv_bytes())  # never a pickle from a process that ran a stranger's file
        except (EOFError, OSError):
            self._stop()
            if process.returncode == -signal.SIGALRM:
                raise OversizedFile(f"Reading it took over {self._limits.parse_seconds} seconds.") from None
            raise UnreadableFile(f"It is damaged, or needs over {_memory(self._limits)} to read.") from None
        if "fault" in answer:
            raise _FAULTS[answer["fault"]](answer["cause"])
        outline = tuple(Section(*section) for section in answer["outline"])
        return Document(answer["text"], outline, tuple(answer["warnings"]))

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a library's complaint may quote the file
                env=_environment(),
            )
        ours.send(self._limits)
        return process, ours

    def _stop(self) -> None:
        if self._child:
            (process, pipe), self._child = self._child, None
            pipe.close()
            process.kill()
            process.wait()


def check_file(*, name: str, size: int, limits: Limits) -> None:
    """What can be told without reading it."""
    format_of(name)
    if size > limits.file_bytes:
        raise OversizedFile(f"It has {size:,} bytes, and the limit is {limits.file_bytes:,}.")


def _environment() -> dict[str, str]:
    """What it takes to run this Python and find this code, and none of the service's secrets."""
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    kept["OPENBLAS_NUM_THREADS"] = "1"  # OCR loads NumPy, whose every thread counts against the cap on memory
    return {**kept, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _serve(pipe: Connection) -> None:
    limits: Limits = pipe.recv()
    gc.set_threshold(COLLECT_AFTER)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS has no such limit, and a lower one may be in force
        resource.setrlimit(resource.RLIMIT_AS, (limits.parse_memory_bytes, limits.parse_memory_bytes))
    while True:
        name, content, encoding = pipe.recv()
        signal.alarm(limits.parse_seconds)  # unhandled, it ends the process even inside native code
        answer = _answer(content, name=name, encoding=encoding, limits=limits)
        signal.alarm(0)
        pipe.send_bytes(json.dumps(answer).encode())
        gc.collect(1)  # so that this file does not count against the next one's memory


def _answer(content: bytes, *, name: str, encoding: str | None, limits: Limits) -> dict[str, Any]:
    try:
        document = parse(content, name=name, encoding=encoding)
        if not document.text.strip():
            raise EmptyFile(" ".join(("It holds no text.", *document.warnings)))
        if (length := len(document.text)) > limits.text_chars:
            raise OversizedFile(
                f"Its text has {length:,} characters, and the limit is {limits.text_chars:,}."
            )
    except UnreadableFile as error:
        fault = error
    except MemoryError:
        fault = OversizedFile(f"Reading it needs over {_memory(limits)}.")
    except Exception as error:  # a damaged file can trip a library anywhere
        fault = UnreadableFile(f"It is damaged, or not what its extension says ({type(error).__name__}).")
    else:
        return {"text": document.text, "outline": document.outline, "warnings": document.warnings}
    return {"fault": type(fault).__name__, "cause": str(fault)}


def _memory(limits: Limits) -> str:
    return f"{limits.parse_memory_bytes // 2**20:,} MB of memory"


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()))
