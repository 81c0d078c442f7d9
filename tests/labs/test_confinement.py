"""Neither a student's code nor a fault of the machine changes a mark that it should not."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from support import (
    CONFINED,
    MARK,
    SOLUTIONS,
    STARTERS,
    LabTest,
    changed,
    check,
    command,
    contents,
    environment,
    lab,
    rows_in,
)

from grader.build import toolchain, tools  # isort: skip
from grader.process import Limits, execute  # isort: skip

RIGHT = SOLUTIONS[1]
ONE_CORE = "import os; os.cpu_count = lambda: 1"


def on_the_host(code, kernel=RIGHT):
    return "#include <unistd.h>\n" + changed(kernel, "return memory;", f"{code} return memory;")


def with_runner(folder, script):
    """An environment in which this shell script runs before each request."""
    (folder / "runner.sh").write_text(f'{script}\nexec {shlex.join(tools()["runner"])} "$@"\n')
    real = Path(os.environ["FLASHLADDER_LAB_TOOLS"]).read_text()
    (folder / "tools.txt").write_text(f"{real}runner sh;{folder / 'runner.sh'}\n")
    return {"FLASHLADDER_LAB_TOOLS": str(folder / "tools.txt")}


class Students(LabTest):
    def test_a_submission_changes_only_its_own_mark(self):
        folder = self.written({"victim.cu": RIGHT})
        victim = json.dumps(str(folder / "victim.cu"))
        forged = 'FILE* f = fopen("reply.json", "w"); fputs("{\\"counts\\": {\\"bytes_read\\": 0}}", f); exit(0);'
        students = {
            "forges": (on_the_host(forged, STARTERS[1]), "fopen"),
            "leaves": (on_the_host("exit(0);", STARTERS[1]), "Stopped: early exit"),
            "copies": (f"/* mine */ #include {victim}\n", "may include"),
            "overwrites": (on_the_host(f"truncate({victim}, 0);"), "truncate"),
            "forks": (on_the_host("fork();"), "fork"),
            "prints": (on_the_host('for (;;) printf("%9999d\\n", 0);'), "Stopped: output"),
            "crashes": (on_the_host("abort();"), "Stopped: crash"),
            "hangs": (changed(RIGHT, "key < seq; ++key) row_max", "key < seq;) row_max"), "Stopped: hang"),
        }
        if sys.platform == "linux":
            students["allocates"] = (on_the_host("for (;;) memset(new char[1 << 24], 1, 1 << 24);"), "Stopped: memory")
        for name, (kernel, _) in students.items():
            (folder / f"{name}.cu").write_text(kernel, encoding="utf-8")
        before = contents(folder)
        done = lab(*MARK, 1, folder, cwd=folder.parent)
        self.assertEqual((done.returncode, contents(folder)), (0, before), done.stderr)
        rows = rows_in(folder.parent)
        self.assertEqual(rows["victim"]["points"], "10")
        for name, (_, note) in students.items():
            self.assertEqual((rows[name]["points"], note in rows[name]["notes"]), ("0", True), rows[name])

    def test_the_kernels_process_has_no_say_in_the_verdict(self):
        """Without the screening, its host code writes a reply to every descriptor, and leaves O as it is."""
        claim = json.dumps(json.dumps({"counts": {"global_bytes_read": 99999}}))
        code = f"for (int i = 3; i < 99; ++i) (void)!write(i, {claim}, sizeof({claim}) - 1); return nullptr;"
        unscreened = "import grader.screening as s; s.screen = lambda *_: None"
        checked = check(1, self.started(1, on_the_host(code)), before=unscreened)
        self.assertEqual((checked.score, "Wrong in 48 of 48" in checked.text), (0, True))

    @unittest.skipUnless(CONFINED, "there is no Landlock")
    def test_a_confined_program_has_only_its_own_folder_and_process_group(self):
        other, own = self.written({"work": "secret"}) / "work", self.new_folder()
        for script, may in [
            ("echo mine >mine && cat mine", True),
            ('cat "$0"', False),
            ('echo >>"$0"', False),
            ('rm "$0"', False),
            ('ln -sf "$0" link', False),
            ("setsid -w true", False),
        ]:
            with self.subTest(script):
                words = ["sh", "-c", script, other]
                self.assertEqual(not execute(words, own, Limits(10, readable=toolchain())).error, may)
                self.assertEqual(execute(words, own, Limits(10)).error, "")
                other.write_text("secret")
                (own / "link").unlink(missing_ok=True)

    @unittest.skipUnless(shutil.which("nvcc"), "there is no nvcc")
    def test_what_a_gpu_rejects_gets_no_points(self):
        on_host = "float larger(float a, float b) { return a > b ? a : b; }\n"
        folder = self.written({"right.cu": RIGHT, "wrong.cu": on_host + changed(RIGHT, "fmaxf", "larger")})
        nvcc = self.new_folder() / "nvcc"  # a script, far from the toolkit, as some systems install it
        nvcc.write_text(f'#!/bin/sh\nexec {shlex.quote(shutil.which("nvcc"))} "$@"\n')
        nvcc.chmod(0o755)
        done = lab(*MARK, 1, folder, cwd=folder.parent, FLASHLADDER_NVCC=str(nvcc))
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual([row["points"] for row in rows_in(folder.parent).values()], ["10", "0"])

    def test_no_child_lives_on(self):
        """The pipe ends only when the child that holds it has ended."""
        folder = self.new_folder()
        os.mkfifo(folder / "pipe")
        with subprocess.Popen(["cat", folder / "pipe"]) as reader:
            execute(["sh", "-c", "exec 3>pipe; sleep 60 &"], folder, Limits(10))
            self.assertEqual(reader.wait(timeout=30), 0)


class Machines(LabTest):
    def test_without_landlock_it_must_be_told_to_go_on(self):
        folder, mac = self.written({"kim.cu": RIGHT}), "import grader.confine as c; c.landlock_version = lambda: 0"
        self.assert_refused("--unconfined", "mark", 1, folder, cwd=folder.parent, before=mac)
        self.assertEqual(lab("mark", 1, folder, "--unconfined", cwd=folder.parent, before=mac).returncode, 0)
        self.assertEqual(rows_in(folder.parent)["kim"]["points"], "10")

    def test_without_a_working_nvcc_a_check_says_so_and_nobody_is_marked(self):
        folder = self.written({"kim.cu": RIGHT})
        for nvcc in ("absent", "false"):
            self.assert_refused("needs nvcc", *MARK, 1, folder, cwd=folder.parent, FLASHLADDER_NVCC=nvcc)
        checked = check(1, self.started(1, RIGHT), "--task", 1, FLASHLADDER_NVCC="false")
        self.assertEqual((checked.status, "Not compiled with nvcc" in checked.text), (0, True))

    def test_a_machine_that_is_short_of_memory_marks_nobody(self):
        folder = self.written({"kim.cu": RIGHT})
        short = with_runner(self.new_folder(), "ulimit -v 100000 || exit")
        self.assert_refused("this machine cannot", "mark", 1, folder, "--unconfined", cwd=folder.parent, **short)
        self.assertEqual([*folder.parent.iterdir()], [folder])

    def test_a_machine_that_breaks_halfway_gives_no_zero(self):
        folder, here = self.written({"a.cu": RIGHT, "b.cu": RIGHT + "// BREAKS"}), self.new_folder()
        flag = shlex.quote(str(here / "broken"))
        breaking = with_runner(here, f"grep -qs BREAKS attention.cu && touch {flag}; [ -e {flag} ] && exit 1")
        done = lab("mark", 1, folder, "--unconfined", cwd=here, before=ONE_CORE, **breaking)
        self.assertEqual((done.returncode, [row["points"] for row in rows_in(here).values()]), (2, ["10", ""]))
        self.assertIn("this machine cannot", rows_in(here)["b"]["notes"])

    def test_folders_that_are_noexec_full_or_read_only(self):
        folder, here = self.written({"kim.cu": RIGHT}), self.new_folder()
        for options, table, cause in [
            ("noexec", "marks.csv", "could not be loaded"),
            ("size=64k", "marks.csv", "nearly full"),
            ("ro", here / "marks.csv", "Read-only"),
        ]:
            mounted = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && exec "$@"', here]
            if subprocess.run(["env", *mounted, "true"], capture_output=True, check=False).returncode:
                self.skipTest("there are no user namespaces")
            variables = environment() | ({} if options == "ro" else {"TMPDIR": str(here)})
            words = [*mounted, *command(*MARK, 1, folder, "--csv", table)]
            done = subprocess.run(words, cwd=folder.parent, env=variables, capture_output=True, text=True, check=False)
            self.assertEqual((done.returncode, cause in done.stderr), (2, True), done.stderr)
            self.assertEqual([*folder.parent.iterdir()], [folder])

    def test_an_interruption_or_a_second_run_loses_no_mark(self):
        folder = self.written({f"{name}.cu": RIGHT for name in "abcdefgh"})
        before = f"{ONE_CORE}; import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
        words, pipes = command(*MARK, 1, folder, before=before), {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(words, cwd=folder.parent, env=environment(), **pipes) as first:
            self.assertEqual(first.stderr.readline(), b"a: 10\n")
            self.assert_refused("is there already", *MARK, 1, folder, cwd=folder.parent)
            first.send_signal(signal.SIGINT)
            first.communicate()
        points = [row["points"] for row in rows_in(folder.parent).values()]
        self.assertEqual((first.returncode, len(points), points[0], points[-1]), (130, 8, "10", ""))


if __name__ == "__main__":
    unittest.main()
