"""Starts a program within limits:  python confine.py LIMITS_AS_JSON PROGRAM ARGUMENT...

This is a script of its own, because the limits must be set between fork and exec, and the grader has threads.
"""

import ctypes
import json
import os
import resource
import signal
import struct
import sys
from pathlib import Path

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446  # Landlock's system calls, on every processor

# Landlock's rights, from <linux/landlock.h>. No program gets the right to make a link, a pipe or a device.
EXECUTE, WRITE, READ, LIST, REMOVE_FOLDER, REMOVE, MAKE_FOLDER, MAKE, TRUNCATE = (
    1 << bit for bit in (0, 1, 2, 3, 4, 5, 7, 8, 14)
)
OF_A_FILE = EXECUTE | WRITE | READ | TRUNCATE
OWN = OF_A_FILE | LIST | REMOVE_FOLDER | REMOVE | MAKE_FOLDER | MAKE

# For each processor: its number in seccomp, and its numbers for setsid, setpgid and socket, and then for
# ptrace, process_vm_readv, process_vm_writev and pidfd_getfd.
SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 112, 109, 41, 101, 310, 311, 438),
    "aarch64": (0xC00000B7, 157, 154, 198, 117, 270, 271, 438),
}


def call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    result = int(getattr(ctypes.CDLL(None, use_errno=True), function)(*words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    """0 if this machine cannot confine a program."""
    if sys.platform != "linux" or os.uname().machine not in SYSTEM_CALLS:
        return 0
    try:
        return call("syscall", CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict_files(readable: list[str]) -> None:
    """The current folder is the program's own. From version 6 on, it cannot signal other programs either."""
    version = landlock_version()
    known = (1 << (15 if version >= 3 else 13)) - 1
    attributes = struct.pack("QQQ", known, 0, 3 if version >= 6 else 0)
    rules = call("syscall", CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in (dict.fromkeys(readable, EXECUTE | READ | LIST) | {".": OWN, os.devnull: OF_A_FILE}).items():
        if Path(path).exists():
            allowed = rights & known & (OWN if Path(path).is_dir() else OF_A_FILE)
            call("syscall", ADD_RULE, rules, 1, struct.pack("=Qi", allowed, os.open(path, os.O_RDONLY)), 0)
    call("syscall", RESTRICT_SELF, rules, 0)


def restrict_calls() -> None:
    """A seccomp filter: no network, no way out of the process group, and no way into the process that judges."""
    processor, *denied = SYSTEM_CALLS[os.uname().machine]
    load, if_equal, if_at_least, answer, allow, deny = 0x20, 0x15, 0x35, 0x06, 0x7FFF0000, 0x50001
    code = [(load, 0, 0, 4), (if_equal, 1, 0, processor), (answer, 0, 0, deny), (load, 0, 0, 0)]
    for test, number in ((if_at_least, 1 << 30), *((if_equal, number) for number in denied)):  # the first is for x32
        code += [(test, 0, 1, number), (answer, 0, 0, deny)]
    code += [(answer, 0, 0, allow)]
    packed = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in code))
    call("prctl", 22, 2, struct.pack("HP", len(code), ctypes.addressof(packed)), 0, 0)  # PR_SET_SECCOMP


if __name__ == "__main__":
    limits, readable = json.loads(sys.argv[1])
    if readable is not None:
        call("prctl", 38, 1, 0, 0, 0)  # PR_SET_NO_NEW_PRIVS, which both need
        restrict_files(readable)
        restrict_calls()
    for kind, most in limits:
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it
    os.execv(sys.argv[2], sys.argv[2:])
