"""Time a command by its own progress lines, and watch the memory of all its processes."""

import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Timing:
    """What one command took. `work_s` leaves out its start-up."""

    total_s: float
    steps_s: Counter  # from each progress line to the next; the first is "start-up"
    peak_gb: float
    last_line: str

    @property
    def work_s(self):
        return self.total_s - self.steps_s["start-up"]

    def __str__(self):
        steps = ", ".join(f"{step} {seconds:.1f}" for step, seconds in self.steps_s.items())
        total = f"{self.total_s:.2f} s, {self.peak_gb:.2f} GB"
        return f"{total} ({steps})" if len(self.steps_s) > 1 else total


def watch_memory(process):
    """Return the peak bytes of a process and its children. Shared pages count once."""
    peak = 0
    while process.returncode is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(one.memory_full_info().pss for one in family))
        time.sleep(0.5)
    return peak


def time_command(*command):
    """Run a command. A line such as "2026-03-01: aligning" starts a step of that name."""
    start = since = time.perf_counter()
    steps_s, step, lines = Counter(), "start-up", [""]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen([*map(str, command)], **output) as process, ThreadPoolExecutor() as threads:
        peak = threads.submit(watch_memory, process)
        for line in process.stdout:
            lines.append(line)
            label = line.partition(": ")[2].partition(",")[0].strip()
            if label.partition(" ")[0].endswith("ing") and label[0].islower():
                now = time.perf_counter()
                steps_s[step] += now - since
                step, since = label, now
        process.wait()
        end = time.perf_counter()
    if process.returncode:
        raise SystemExit("".join(lines[-20:]))
    steps_s[step] += end - since
    return Timing(end - start, steps_s, peak.result() / 1e9, lines[-1].strip())
