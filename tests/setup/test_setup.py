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
foreach(name program forward ladder help steps trace paper tune)
  string(REPLACE _program "" file flashladder_${name})
  file(GENERATE OUTPUT ${name}.sh CONTENT "#!/bin/sh\\necho ${name} ran with $*\\n"
       FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
  add_custom_target(flashladder_${name} COMMAND sh ${PROJECT_SOURCE_DIR}/compile.sh
                    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${name}.sh ${file})
endforeach()
"""

# Its program prints the plan for the GPU, and the cards that CUDA would see.
PLANNING = """
cmake_minimum_required(VERSION 3.25)
project(planning NONE)
set(FLASHLADDER_GPU ON)
set(CMAKE_FIND_ROOT_PATH ${PROJECT_SOURCE_DIR}/..)  # stands for /
set(CMAKE_IGNORE_PATH /usr/local/cuda/bin)
list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/common/cmake)
include(Toolkit)
flashladder_plan_gpu_build()
file(GENERATE OUTPUT flashladder_ladder
     CONTENT "#!/bin/sh\\necho '${cause}${architectures}' $CUDA_VISIBLE_DEVICES\\n"
     FILE_PERMISSIONS OWNER_READ OWNER_EXECUTE)
add_custom_target(flashladder_ladder)
"""

# All that a Mac with a compiler and CMake would find, and the GNU options that its own sed and readlink refuse.
ON_A_MAC = "bash c++ cat dirname grep id make mkdir ninja python3 rm rmdir sh sleep tr uname"
GNU_OPTIONS = {"sed": "-i*|-r|-z|-s|--*", "readlink": "-*"}


def execute(*command, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("FLASHLADDER_", "CUDA"))}
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=False)


def write_script(path, commands):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # it may be a link to the real program
    path.write_text(f"#!/bin/sh\n{commands}\n")
    path.chmod(0o755)


class InAFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="my courses ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()


class InAProject(InAFolder):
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
            write_script(self.tools / name, f'{guard}\nexec {shlex.quote(shutil.which(name))} "$@"')

    def compile_with(self, commands):
        (self.project / "compile.sh").write_text(commands)

    def run_script(self, *arguments, script=None, **environment):
        return execute(script or self.project / "run", *arguments, PATH=str(self.tools), **environment)


class Run(InAProject):
    def test_it_needs_no_gnu_tools_and_can_be_linked_to(self):
        (self.folder / "link").symlink_to("project/run")
        for script in (self.project / "run", self.folder / "link"):
            done = self.run_script("ladder", "--causal", script=script)
            self.assertEqual((done.returncode, done.stdout), (0, "ladder ran with ladder --causal\n"), done.stderr)
            self.assertNotRegex(done.stderr, "not found|illegal option|waiting")

    def test_a_command_gets_the_smallest_program_that_has_its_kernels(self):
        for program, commands in {
            "help": ["--version", "list --json", "steps --help", "--backward -h", "tune --reset"],
            "ladder": ["--seq 64 --causal", "explain --arch sm_80", "sweep"],
            "forward": ["--kernel=stage1", "sweep --dtype fp8", "--seq 1 --seq-k 4k", "ladder --input list"],
            "program": ["--kernel stage1 --backward"],
            "steps": ["steps a.cu"],
            "tune": ["tune"],
        }.items():
            for command in commands:
                self.assertEqual(
                    self.run_script(*command.split(), FLASHLADDER_NVCC="none").stdout, f"{program} ran with {command}\n"
                )

    def test_nvcc_is_fetched_if_there_is_none_and_marking_takes_only_that_version(self):
        def chosen(*arguments, system="Linux"):
            write_script(self.tools / "uname", f"echo {system}")
            script = 'root=$0; source "$0/common/cmake/tools.sh"; choose_nvcc "$@"; echo "${FLASHLADDER_NVCC-}"'
            done = self.run_script("-ec", script, self.project, *arguments, script=self.tools / "bash", CUDACXX="mine")
            return done.stdout.strip() if done.returncode == 0 else done.returncode

        fetch, fetched = self.project / "common/cmake/get_nvcc.sh", f"{self.project}/build/tools/cuda/bin/nvcc"
        write_script(fetch, "exit 1 # nvvm}==13.0.88")
        self.assertEqual((chosen(), chosen("marking")), ("", 2))
        write_script(fetch, 'mkdir "$1" # nvvm}==13.0.88')
        self.assertEqual((chosen(), chosen("marking", system="Darwin")), ("", 2))
        write_script(self.tools / "mine", "echo release 12.4, V12.4.1")
        self.assertEqual((chosen(), chosen("marking")), ("mine", fetched))
        write_script(self.tools / "mine", "echo release 11.5, V11.5.1")
        self.assertEqual(chosen(), fetched)
        write_script(self.tools / "mine", "echo release 13.0, V13.0.88")
        self.assertEqual(chosen("marking"), "mine")

    def test_two_runs_do_not_build_at_once(self):
        self.compile_with("mkdir building && sleep 1 && rmdir building")
        done = self.run_script("-c", '"$0" & "$0" && wait $!', self.project / "run", script=self.tools / "bash")
        self.assertEqual((done.returncode, done.stdout), (0, "ladder ran with\n" * 2), done.stderr)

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


class Cards(InAProject):
    def setUp(self):
        super().setUp()
        (self.project / "CMakeLists.txt").write_text(PLANNING)
        for name in ("cp", "ln", "mv"):
            (self.tools / name).symlink_to(shutil.which(name))
        self.nvcc("13.0", 120, self.folder / "wheels/nvidia/cu13/bin")
        (self.folder / "wheels/nvidia/cu13/lib").mkdir()
        self.pip("true")

    def cards(self, *capabilities, driver="580.95.05", folder="tools"):
        lines = "".join(f"{capability}, GPU-{i}, {driver}\n" for i, capability in enumerate(capabilities))
        write_script(self.folder / folder / "nvidia-smi", f"printf '{lines}'")
        if Path("/proc/driver/nvidia").exists():  # where ./run would see that the real card has not changed
            (self.project / "build/machine.txt").unlink(missing_ok=True)

    def nvcc(self, version, newest, folder=None):
        known = "".join(f"sm_{sm}\n" for sm in (61, 75, 86, 89, 90, 120) if sm <= newest)
        answers = f"--version) echo release {version};; --list-gpu-code) printf '{known}';;"
        write_script((folder or self.tools) / "nvcc", f"case $1 in {answers} esac")

    def pip(self, ending):
        """Writes the wheels' files into the --target, and then runs `ending`."""
        copy = f'cp -R "{self.folder}/wheels" "$2"; {ending}; exit'
        write_script(self.tools / "python3", f'for _; do if [ "$1" = --target ]; then {copy}; fi; shift; done')

    def plan(self, **environment):
        done = self.run_script(**environment)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.downloaded = "downloading nvidia" in done.stderr
        return done.stdout.strip()

    def test_wsl_has_nvidia_smi_in_a_folder_of_its_own(self):
        self.cards("8.9", folder="usr/lib/wsl/lib")
        self.nvcc("12.4", 90)
        self.assertEqual(self.plan(), "89-real")

    def test_a_card_that_is_too_new_or_too_old_is_hidden_from_cuda(self):
        self.cards("12.0", "8.6", "6.1", "9.0")
        self.nvcc("12.4", 90)
        self.assertEqual(self.plan(), "86-real;90a-real GPU-3,GPU-1")
        self.assertFalse(self.downloaded)
        self.assertEqual(self.plan(CUDA_VISIBLE_DEVICES="1"), "86-real;90a-real 1")
        self.nvcc("12.8", 120)
        self.cards("12.0", "8.6")
        self.assertEqual(self.plan(), "86-real;120-real")

    def test_without_a_usable_toolkit_nvcc_is_downloaded_once(self):
        self.cards("12.0")
        self.assertEqual((self.plan(), self.downloaded), ("120-real", True))
        for version in ("11.5", "12.4"):
            self.nvcc(version, 90)
            self.assertEqual((self.plan(), self.downloaded), ("120-real", False))

    def test_nothing_is_downloaded_that_could_not_be_used(self):
        self.cards("8.6", driver="575.57.08")
        self.assertRegex(self.plan(), "not on the PATH. Update the driver from 575.57.08 .* CUDA Toolkit 12")
        self.cards("6.1")
        self.assertIn("the card is sm_61", self.plan())
        self.cards("12.0")
        self.nvcc("12.4", 90)
        self.assertIn("CUDA 12.4 is too old for the card", self.plan(CUDACXX=str(self.tools / "nvcc")))
        self.assertEqual(list(self.project.glob("build/cuda*")), [])

    def test_a_download_that_was_cut_short_does_not_block_the_next(self):
        self.cards("8.9")
        self.pip('rm "$2/nvidia/cu13/bin/nvcc"; false')
        self.assertIn("delete build/CMakeCache.txt to try again", self.plan())
        self.pip("true")
        (self.project / "build/CMakeCache.txt").unlink()
        self.assertEqual(self.plan(), "89-real")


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
