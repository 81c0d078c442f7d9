"""./run and the build on other people's machines. A project of one small program stands in for the real one."""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent.parent
CMAKE = os.environ.get("CMAKE_COMMAND", "cmake")

STAND_IN = """
cmake_minimum_required(VERSION 3.25)
project(stand_in NONE)
file(WRITE ${PROJECT_BINARY_DIR}/left_out.txt "${LEFT_OUT}")
file(GENERATE OUTPUT program CONTENT "#!/bin/sh\\necho ran with $*\\n" FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
add_custom_target(flashladder_program COMMAND sh ${PROJECT_SOURCE_DIR}/compile.sh
                  COMMAND ${CMAKE_COMMAND} -E copy_if_different program flashladder)
"""

# All that a Mac with a compiler and CMake would find, and the GNU options that its own sed and readlink refuse.
ON_A_MAC = "bash c++ cat dirname grep id make mkdir ninja python3 rm rmdir sh sleep tr uname"
GNU_OPTIONS = {"sed": "-i*|-r|-z|-s|--*", "readlink": "-*"}


def execute(*command, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLASHLADDER_")}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=False)


class InAFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="my courses ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()


class Run(InAFolder):
    def setUp(self):
        super().setUp()
        self.project, self.tools = self.folder / "project", self.folder / "tools"
        shutil.copytree(ROOT / "common/cmake", self.project / "common/cmake")
        for name in ("run", "CMakePresets.json"):
            shutil.copy(ROOT / name, self.project)
        (self.project / "CMakeLists.txt").write_text(STAND_IN)
        self.compile_with("true")

        self.tools.mkdir()
        (self.tools / "cmake").symlink_to(shutil.which(CMAKE))
        for name in ON_A_MAC.split():
            if program := shutil.which(name):
                (self.tools / name).symlink_to(program)
        for name, options in GNU_OPTIONS.items():
            guard = f'for word; do case $word in {options}) echo "{name}: illegal option" >&2; exit 9;; esac; done'
            (self.tools / name).write_text(f'#!/bin/sh\n{guard}\nexec {shlex.quote(shutil.which(name))} "$@"\n')
            (self.tools / name).chmod(0o755)

    def compile_with(self, commands):
        (self.project / "compile.sh").write_text(commands)

    def run_script(self, *arguments, script=None, **environment):
        return execute(script or self.project / "run", *arguments, PATH=str(self.tools), **environment)

    def test_it_needs_no_gnu_tools_and_can_be_linked_to(self):
        (self.folder / "link").symlink_to("project/run")
        for script in (self.project / "run", self.folder / "link"):
            done = self.run_script("ladder", "--causal", script=script)
            self.assertEqual((done.returncode, done.stdout), (0, "ran with ladder --causal\n"), done.stderr)
            self.assertNotRegex(done.stderr, "not found|illegal option|waiting")

    def test_two_runs_do_not_build_at_once(self):
        self.compile_with("mkdir building && sleep 1 && rmdir building")
        done = self.run_script("-c", '"$0" & "$0" && wait $!', self.project / "run", script=self.tools / "bash")
        self.assertEqual((done.returncode, done.stdout), (0, "ran with\n" * 2), done.stderr)

    def test_a_failed_gpu_build_ends_with_the_way_to_the_emulator(self):
        self.compile_with("exit 1")
        done = self.run_script()
        self.assertEqual((done.returncode, done.stdout), (2, ""))
        self.assertIn("FLASHLADDER_CMAKE_ARGS=-DFLASHLADDER_GPU=OFF", done.stderr.splitlines()[-1])

    def test_a_failed_build_without_the_gpu_gives_no_such_advice(self):
        self.compile_with("exit 1")
        lists = self.project / "CMakeLists.txt"
        lists.write_text(STAND_IN.replace("${LEFT_OUT}", "the GPU: no card"))
        done = self.run_script()
        self.assertEqual(done.stderr.splitlines()[-1], "run: the build failed; the cause is above")


class Checkout(InAFolder):
    def test_a_clone_made_with_autocrlf_runs(self):
        if not (ROOT / ".git").exists() or not shutil.which("git"):
            print("Skipped\ntesting a clone needs git and a checkout")
            self.skipTest("not a checkout")
        clone = self.folder / "clone"
        self.assertEqual(execute("git", "clone", "--config", "core.autocrlf=true", ROOT, clone).returncode, 0)
        self.assertEqual(execute("git", "-C", clone, "ls-files", "--eol").stdout.count("w/crlf"), 0)
        done = execute(clone / "run", "lab", "list")
        self.assertEqual(done.returncode, 0, done.stderr)


class ParentProject(InAFolder):
    def test_its_fast_maths_stops_at_our_folder(self):
        """.ci/run does the same with nvcc, on the real library."""
        (self.folder / "ours").mkdir()
        (self.folder / "ours/CMakeLists.txt").write_text(f"""
            project(ours NONE)
            include("{ROOT}/common/cmake/InheritedFlags.cmake")
            flashladder_drop_inherited_flags()
            get_directory_property(options COMPILE_OPTIONS)
            message("ours: ${{CMAKE_CUDA_FLAGS}} ${{CMAKE_CXX_FLAGS_RELEASE}} ${{options}}")""")
        (self.folder / "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.25)
            project(parent NONE)
            set(CMAKE_BUILD_TYPE Release)
            set(CMAKE_CUDA_FLAGS "--use_fast_math -lineinfo -ftz=true --prec-div false -Xcompiler=-fopenmp,-ffast-math")
            set(CMAKE_CXX_FLAGS_RELEASE "-Ofast -D_GLIBCXX_USE_CXX11_ABI=0")
            add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-use_fast_math;--maxrregcount=32>" -ffinite-math-only)
            add_subdirectory(ours)
            message("theirs: ${CMAKE_CUDA_FLAGS}")""")
        done = execute(CMAKE, "-S", self.folder, "-B", self.folder / "build")
        ours, theirs = done.stderr.splitlines()
        self.assertNotRegex(ours, "fast|ftz|prec-div|false|maxrregcount|finite")
        self.assertRegex(ours, "-lineinfo .*-fopenmp.* -D_GLIBCXX_USE_CXX11_ABI=0")
        self.assertIn("--use_fast_math", theirs)


if __name__ == "__main__":
    unittest.main()
