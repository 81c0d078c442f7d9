"""Where a task's checks run. The emulator gives the marks. With a GPU, each result must be right there too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from grader import feedback
from grader.problem import ON_THE_HOST, Counted, Failure, Hint, Limit, Problem, Result
from grader.runs import Backend

# A problem that must be solved, one that is also counted, or a function that raises Failure.
Check = Problem | Counted | Callable[["Bench"], None]


@dataclass
class Bench:
    likely_cause: Callable[[Result], Hint | None]  # the lab's
    backends: list[Backend]  # the emulator comes first, so that a kernel with a deadlock never reaches the GPU
    starter: Callable[[], Backend]  # the lab's own kernel, as the student got it, on the emulator
    lines: list[str] = field(default_factory=list)  # for the student, about the present task
    last_run: tuple[Result, list[float] | None] | None = None  # on the first backend, with a probe's numbers

    @property
    def has_emulator(self) -> bool:
        return self.backends[0].name == "emulator"

    def do(self, checks: Sequence[Check]) -> bool:
        """Raises Failure. Returns False if a check had to be left out, for want of the emulator."""
        complete = True
        for check in checks:
            if isinstance(check, Problem) and not check.signless:
                self.solve(check)
            elif not self.has_emulator:
                complete = False
                if isinstance(check, Counted):
                    self.solve(check.problem)
            elif isinstance(check, Problem):
                self.solve(check)
            elif isinstance(check, Counted):
                self.count(self._by_kernels(self.solve(check.problem)), *check.limits)
            else:
                check(self)
        return complete

    def solve(self, problem: Problem) -> Result:
        """The result must be right."""
        self.last_run = (self.backends[0].run(problem), None)
        for backend in self.backends[:1] if problem.signless else self.backends:
            result = backend.run(problem)
            if result.error or any(tensor in problem.judged for tensor in result.wrong_tensors):
                heading = f"{'On the GPU, with' if backend.name == 'gpu' else 'With'} {problem}:"
                raise self._failure(heading, result)
        return self.last_run[0]

    def probe(self, about: str, numbers: Sequence[float] = (), signless: bool = False) -> Result:
        """Calls lab_probe() of the lab's probe.cuh, which calls a single function of the student's."""
        result = self.backends[0].probe(Problem(about, signless=signless), [*numbers])
        self.last_run = (result, [*numbers])
        if result.error:
            raise self._failure(f"With {about}:", result)
        return result

    def count(self, result: Result, *limits: Limit) -> None:
        for limit in limits:
            count = result.counts[limit.count] if isinstance(limit.count, str) else limit.count(result)
            self.lines.append(feedback.measured(limit, count))
            if not limit.least <= count <= limit.most:
                raise Failure(hint=limit.hint)

    def _by_kernels(self, result: Result) -> Result:
        """Work that the host does is not counted, and would keep every upper limit."""
        tensors = 2 if self.backends[0].function == "decode" else 3
        if result.counts["global_bytes_read"] < tensors * result.problem.tensor_bytes:
            raise Failure("Your kernels do not read all of Q, K and V.", hint=ON_THE_HOST)
        return result

    def _failure(self, heading: str, result: Result) -> Failure:
        usual = Hint(result.finding, feedback.CAUSES[result.finding]) if result.finding in feedback.CAUSES else None
        lines = (result.wrong.text if result.wrong else result.error).splitlines()
        return Failure(heading, *lines, hint=self.likely_cause(result) or usual, finding=result.finding)
