"""What a stretch of work costs the service. It reads /proc, so it needs Linux."""

import resource
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.limits.calls import MEGABYTE
from harness.service import Service


class Meter:
    """From its making: the CPU time of every process, and the memory of those that run `command`."""

    def __init__(self, service: Service, command: str = "web") -> None:
        self._service, self._watched = service, running(service, command)
        for process in self._watched:
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forgets the peak so far
        self._resident = [process.memory_info().rss for process in self._watched]
        self._cpu = self._cpu_so_far()

    @property
    def cpu_seconds(self) -> float:
        return self._cpu_so_far() - self._cpu

    @property
    def megabytes_gained(self) -> float:
        """At the peak, by the process that gained most."""
        return (
            max(_peak(each) - before for each, before in zip(self._watched, self._resident, strict=True))
            / MEGABYTE
        )

    def _cpu_so_far(self) -> float:
        total = 0.0
        for process in self._service.processes():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])  # its own, and that of its children who have ended
        return total


def running(service: Service, command: str) -> list[psutil.Process]:
    assert service.process
    children = psutil.Process(service.process.pid).children(recursive=True)
    return [process for process in children if command in process.cmdline()]


def cap_memory(process: psutil.Process, *, headroom: int) -> None:
    """Past this, the kernel refuses the process more memory."""
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + headroom, resource.RLIM_INFINITY))


def _peak(process: psutil.Process) -> int:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
