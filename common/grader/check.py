"""Marks one student's work."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from grader import ROOT, Refusal
from grader.answer import Answer, registers_of
from grader.bench import Bench
from grader.build import nvcc, toolchain, tools
from grader.marks import Mark, Marks
from grader.problem import Failure
from grader.rubric import Lab
from grader.runs import GPU_SECONDS, Backend, CompileError
from grader.sources import starter

NO_EMULATOR = "this build has no emulator, which needs Boost.Context (libboost-context-dev)"
PRINTED_LINES = 60


def new_backend(name: str, scratch: str, marks: Marks, confined: bool = False) -> Backend:
    folder, lab = Path(tempfile.mkdtemp(dir=scratch, prefix="kernel-")), marks.lab
    seconds = lab.cpu_seconds if name == "emulator" else GPU_SECONDS
    return Backend(
        name, folder, marks.seed, seconds, lab.function, lab.tile, [*toolchain(), lab.probe] if confined else None
    )


def choose_backends(asked: str | None, scratch: str, marks: Marks, confined: bool) -> list[Backend]:
    lab, has_emulator = marks.lab, "emulator" in tools()["backends"]
    backends = [new_backend("emulator", scratch, marks, confined)] if has_emulator else []
    marks.machine = "the emulator"
    if asked == "emulator":
        if not has_emulator:
            raise Refusal(NO_EMULATOR)
        return backends

    gpu = new_backend("gpu", scratch, marks)
    card = gpu.card
    if "error" not in card and lab.runs_on(card["sm"]):
        marks.machine = "the emulator and " * has_emulator + card["device"]
        marks.on_gpu = True
        return [*backends, gpu]
    needs = "a Hopper GPU" if lab.needs == "sm_90a" else lab.needs
    cause = card.get("error") or f"lab {lab.number} needs {needs}, and {card['device']} runs sm_{card['sm']} code"
    if asked == "gpu":
        raise Refusal(cause)
    if not has_emulator:
        raise Refusal(f"{cause}, and {NO_EMULATOR}")
    if "error" not in card:
        marks.notes.append(f"Not run on the GPU: {cause}.")
    return backends


def short_paths(text: str) -> str:
    """Names each file from the lab's folder or from flashladder's."""
    return re.sub(r"/\S*/kernel-\w+/", "", text.replace(f"{ROOT}/", "").replace(f"{tempfile.gettempdir()}/", "/"))


def printed_by(backend: Backend) -> list[str]:
    lines = []
    for inputs, text in backend.printed:
        printed = text.splitlines()
        lines += [f"This task printed on the {backend.name.replace('gpu', 'GPU')}, with {inputs}:"]
        lines += [f"  {line[:200]}" for line in printed[:PRINTED_LINES]]
        lines += [f"  (Only the first {PRINTED_LINES} lines are shown.)"] * (len(printed) > PRINTED_LINES)
    backend.printed.clear()
    return lines


def mark(bench: Bench, lab: Lab, number: int) -> Mark:
    task, bench.lines = lab.tasks[number - 1], []
    result = Mark(number, task, "passed")
    try:
        if not bench.do(task.checks):
            result.status = "not marked"
            bench.lines.append("The points come from what the emulator counts and finds.")
    except Failure as failure:
        result.status, result.ids = "failed", failure.ids
        bench.lines += failure.lines
    result.lines = [*map(short_paths, bench.lines)]
    result.printed = [short_paths(line) for backend in bench.backends for line in printed_by(backend)]
    result.last_run = bench.last_run
    return result


def time_on(gpu: Backend, lab: Lab) -> list[str]:
    if lab.timed is None:
        return []
    reply = gpu.time(lab.timed)
    if "seconds" not in reply:
        return [f"Not timed with {lab.timed}: {reply.get('error', 'the result is wrong')}."]
    return [f"Time (not marked): {reply['seconds'] * 1e3:.3g} ms with {lab.timed}."]


def check(
    work: Answer, asked: str | None, seed: int, only: int | None = None, quick: bool = False, confined: bool = False
) -> Marks:
    """`only` is the number of a task. `quick` is for marking, and leaves out what is shown but not marked.

    `confined` keeps the kernel away from the machine's files, and is only for the emulator.
    """
    lab = work.lab
    marks = Marks(lab, seed)
    numbers = [only] if only else range(1, len(lab.tasks) + 1)
    with tempfile.TemporaryDirectory(prefix="flashladder-lab-") as scratch:
        backends = choose_backends(asked, scratch, marks, confined)
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(work.compile, backends))
        except CompileError as error:
            marks.give_all("failed", numbers, "It does not compile:", short_paths(str(error)), ids=[error.kind])
            marks.findings = {error.kind}
            return marks

        if why := backends[0].no_nvcc:
            if quick and nvcc():
                raise Refusal(f"marking needs nvcc, and {why}")
            marks.notes += [f"Not compiled with nvcc, so a GPU may still reject this file: {why}."] * (not marks.on_gpu)

        @cache
        def given_kernel() -> Backend:
            backend = new_backend("emulator", scratch, marks)
            Answer(lab, starter(lab).encode()).compile(backend, nvcc=False)
            return backend

        bench = Bench(lab.likely_cause, backends, given_kernel)
        marks.tasks = [mark(bench, lab, number) for number in numbers]
        marks.findings = backends[0].findings
        if lab.registers_on and not quick:
            marks.notes += registers_of(lab, backends[0])
        if marks.on_gpu and not any(result.error for backend in backends for result in backend.results.values()):
            marks.notes += time_on(backends[-1], lab)

    if any(task.status == "not marked" for task in marks.tasks):
        marks.notes.append(f"Some tasks are not marked: {NO_EMULATOR}.")
    return marks
