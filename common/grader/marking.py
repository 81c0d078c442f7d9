"""lab mark: checks submissions on the emulator, so that a fault of the machine never becomes a student's mark."""

import shutil
import tempfile
from dataclasses import dataclass

from grader import Refusal
from grader.answer import Answer
from grader.check import check
from grader.confine import landlock_version
from grader.marks import Marks
from grader.rubric import Lab
from grader.sources import released_solution, starter
from grader.submissions import Submission

FREE_MIB = 64  # compilers do not all say that a full disk is what has stopped them
STOPPED = {"hang", "crash", "memory", "output", "early exit"}
NEVER_IN_A_STARTER = {*STOPPED, "compile error", "renamed", "include", "forbidden call", "could not be loaded", "error"}


@dataclass(frozen=True)
class Marker:
    lab: Lab
    seed: int
    confined: bool

    def require_sound_machine(self) -> None:
        """Marks the solution. A hand-out lacks it, and there the starter must at least compile and run."""
        if self.confined and not landlock_version():
            raise Refusal(
                "this machine has no Landlock (Linux 5.13) to confine the students' code; "
                "mark in a container or a virtual machine, and give --unconfined"
            )
        if shutil.disk_usage(tempfile.gettempdir()).free < FREE_MIB << 20:
            raise Refusal(f"{tempfile.gettempdir()} is nearly full; make room, or name another folder in TMPDIR")
        solution = released_solution(self.lab)
        marks = self._check(Answer(self.lab, (solution or starter(self.lab)).encode()))
        if marks.findings & NEVER_IN_A_STARTER or (solution and marks.points < marks.possible):
            lines = next(task.lines for task in marks.tasks if task.status == "failed")[:2] or marks.notes
            raise Refusal(f"this machine cannot run the lab's own kernel: {' '.join(' '.join(lines).split())}")

    def mark(self, submission: Submission) -> Marks:
        """Raises Refusal or OSError if the machine is at fault."""
        if not submission.work:
            return self.unmarked(*submission.notes)
        marks = self._check(submission.work)
        if marks.findings:
            self.require_sound_machine()
        marks.notes[:0] = [*submission.notes, *(f"Stopped: {kind}." for kind in sorted(marks.findings & STOPPED))]
        return marks

    def unmarked(self, *notes: str) -> Marks:
        marks = Marks(self.lab, self.seed)
        marks.give_all("not marked", range(1, len(self.lab.tasks) + 1), *notes)
        return marks

    def _check(self, work: Answer) -> Marks:
        return check(work, "emulator", self.seed, quick=True, confined=self.confined)
