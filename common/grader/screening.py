"""Refuses a kernel that reaches beyond CUDA: to another file, to the system, or to the emulator's counts."""

import re
from pathlib import Path

from grader import Refusal
from grader.build import headers
from grader.process import Limits, execute
from grader.runs import Backend, CompileError

ENTERED_FILE = re.compile(r'^# \d+ "([^<].*)" 1\b', re.MULTILINE)  # as the preprocessor reports an #include

# The emulator counts loads and stores through the thread sanitizer's hooks. libc++ turns other sanitizers off.
HIDES_ACCESSES = re.compile(r'__tsan_\w*|disable_sanitizer\w*|no_sanitize(?!__\("(cfi|address|unsigned)[\w-]*"\))\w*')

# The names that a kernel may leave to the linker. Those of C++ are mangled.
HARMLESS = (
    r"_Z(T[HW])?N11flashladder4cuda(?!12with_buffers|12know_kernels|7program)\w+",  # the emulator's CUDA
    r"flashladder_\w+|__tsan_\w+",
    r"(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?|f(abs|ma|max|min|mod|dim)"
    r"|ceil|floor|trunc|l*round|l*rint|nearbyint|ldexp|frexp|modf|scalbn|ilogb|copysign|nextafter|remainder|nan)[fl]?",
    r"(__)?v?(f|s|sn)?printf(_chk)?|f?puts|f?putc|putchar|fwrite|fflush|(__)?std(out|err)p?",
    r"[mc]alloc|realloc|aligned_alloc|free|mem(cpy|move|set|cmp|chr)|bzero|str(len|n?cmp|r?chr)|s?rand|time|clock",
    r"abort|exit|__assert_\w+",
    r"(?!.*(file|fstream|thread))_Z(T[IVTS])?(N?K?S[tsoda]|N10__cxxabi)\w+|_Z(nw|na|dl|da)\w+|_ZTIP?K?\w",  # std::
    r"__(cxa|gxx|gmon|stack_chk|tls|tlv|errno|libc_single|chkstk)_\w+|_(Unwind|ITM)_\w+|dyld_stub_binder",  # compilers'
)


def screen(backend: Backend, own: list[Path]) -> None:
    """Reads what the compiler has left for the emulator. `own` are the files that it was given."""
    text = backend.library.with_suffix(".ii").read_text(encoding="utf-8", errors="replace")
    allowed = [*headers(), *(file.resolve() for file in own)]
    for name in dict.fromkeys(ENTERED_FILE.findall(text)):
        file = (backend.scratch / re.sub(r"\\(.)", r"\1", name)).resolve()
        if not any(map(file.is_relative_to, allowed)):
            raise CompileError(
                f"It includes {file}. A lab may include CUDA's headers and ptx/instructions.cuh.", "include"
            )

    listed = execute(["nm", "-u", backend.library], backend.scratch, Limits(10))
    if listed.error:
        raise Refusal(f"nm could not read the kernel: {listed.output or listed.error}")
    names = (line.split()[-1].partition("@")[0] for line in listed.output.splitlines() if line.strip())
    refused = [name for name in names if not re.fullmatch(f"_?({'|'.join(HARMLESS)})", name)]
    if refused := refused + [found[0] for found in HIDES_ACCESSES.finditer(text)]:
        advice = "A lab may use its own functions, CUDA's runtime, maths, memory and printing."
        raise CompileError(f"It uses {', '.join(refused[:5])}. {advice}", "forbidden call")
