"""Marks a folder.

The emulator gives the marks, so they are the same on every machine. With a GPU, each result must be right there too.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from grader import Refusal, feedback
from grader.compilers import CompileError, Tools, ask_ptxas, registers_in
from grader.folder import Folder
from grader.report import Mark, Report
from grader.rubric import Lab, Step, Task
from grader.runs import Backend

NO_EMULATOR = "this build has no emulator, which needs Boost.Context (libboost-context-dev)"


def choose_backends(emulator: Backend | None, gpu: Backend, asked: str | None, report: Report) -> list[Backend]:
    """The emulator comes first, so that a kernel with a deadlock never reaches the GPU."""
    lab, backends = report.lab, [emulator] if emulator else []
    report.machine = "the emulator"
    if asked == "emulator":
        if not emulator:
            raise Refusal(NO_EMULATOR)
        return backends

    card = gpu.card
    if "error" not in card and card["sm"] in lab.sms:
        report.machine = f"the emulator and {card['device']}" if emulator else card["device"]
        return [*backends, gpu]
    needs = "a Hopper GPU" if len(lab.sms) == 1 else f"sm_{lab.sms.start}"
    cause = card.get("error") or f"lab {lab.number} needs {needs}, and {card['device']} runs sm_{card['sm']} code"
    if asked == "gpu":
        raise Refusal(cause)
    if not emulator:
        raise Refusal(f"{cause}, and {NO_EMULATOR}")
    if "error" not in card:
        report.notes.append(f"Not run on the GPU: {cause}.")
    return backends


def judge(lab: Lab, step: Step, backends: list[Backend]) -> tuple[bool, list[str]]:
    for backend in backends:
        result = backend.run(step.problem)
        if step.must_break and not result.error:
            if not result.wrong or result.wrong.largest_error < 0.5:
                unbroken = f"With {step.problem.about}, no row of O is off by half."
                return False, [unbroken, f"Likely cause: {lab.likely_cause(result)}"]
        elif not result.right:
            return False, feedback.fault(lab, result, backend.name == "gpu")

    lines = []
    for limit in step.limits if backends[0].name == "emulator" else ():
        met, said = feedback.measure(limit, backends[0].run(step.problem))
        lines += said
        if not met:
            return False, lines
    return True, lines


def mark(lab: Lab, task: Task, backends: list[Backend]) -> Mark:
    lines = []
    for step in task.steps:
        passed, said = judge(lab, step, backends)
        lines += said
        if not passed:
            return Mark(task, "failed", lines)
    if backends[0].name != "emulator" and any(step.limits or step.race_free for step in task.steps):
        return Mark(task, "not marked", ["Right on the GPU. Its points come from what the emulator counts and finds."])
    return Mark(task, "passed", lines)


def compile_all(lab: Lab, folder: Folder, tools: Tools, backends: list[Backend], scratch: Path) -> list[str]:
    """Returns notes for the report."""
    print(f"Compiling {', '.join(folder.edit)}", file=sys.stderr)
    with ThreadPoolExecutor() as pool:
        jobs = [pool.submit(tools.compile, folder, backend) for backend in backends]
        if lab.shows_registers and backends[-1].name != "gpu":
            jobs.append(pool.submit(ask_ptxas, folder, scratch))
        said = [job.result() for job in jobs]
    if not lab.shows_registers:
        return []
    if kernels := [f"  {line}" for line in registers_in(said[-1])]:
        return ["What ptxas made of it (not marked):", *kernels]
    return ["With a working nvcc, even without a GPU, the real registers and spills would show here."]


def time_on(gpu: Backend, lab: Lab) -> str:
    result, problem = gpu.run(lab.timed, timed=True), feedback.describe(lab.timed)
    if result.seconds is None:
        return f"Not timed with {problem}: {result.error or 'the result is wrong'}."
    return f"Time (not marked): {result.seconds * 1e3:.3g} ms with {problem}."


def check(lab: Lab, folder: Folder, asked: str | None, seed: int) -> Report:
    tools, report = Tools(), Report(lab, seed)
    with tempfile.TemporaryDirectory(prefix="flashladder-lab-") as name:
        setting = (tools.runner, Path(name), seed, lab.tile[1] if lab.tile else 0, folder.stand_ins)
        gpu = Backend("gpu", *setting)
        backends = choose_backends(Backend("emulator", *setting) if tools.has_emulator else None, gpu, asked, report)
        try:
            report.notes += compile_all(lab, folder, tools, backends, Path(name))
        except CompileError as error:
            report.marks = [Mark(task, "failed", []) for task in lab.tasks]
            report.notes += ["It does not compile:", str(error)]
            report.notes += [f"{name} is not UTF-8. Save it again as UTF-8." for name in folder.answers_not_in_utf_8()]
            return report

        report.marks = [mark(lab, task, backends) for task in lab.tasks]
        if gpu in backends and not any(result.error for backend in backends for result in backend.results.values()):
            report.notes.append(time_on(gpu, lab))
    if any(mark.status == "not marked" for mark in report.marks):
        report.notes.append(f"Some tasks are not marked: {NO_EMULATOR}.")
    if changed := folder.changed_given_files():  # it has still run, for a student who put a printf there
        report.marks = [Mark(m.task, "not marked", m.lines) if m.status == "passed" else m for m in report.marks]
        report.notes.append(f"No points, because you changed {', '.join(changed)}. A new folder has the original.")
    return report
