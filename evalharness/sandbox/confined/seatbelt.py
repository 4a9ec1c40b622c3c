"""macOS's own sandbox, which a process puts itself into with a profile."""

import ctypes
import os
import re
from collections.abc import Sequence


def make_profile(readable: Sequence[str], hidden: Sequence[str], scratch: str) -> bytes:
    def below(paths: Sequence[str]) -> str:
        escaped = (re.sub(r'["\\]', r"\\\g<0>", os.path.realpath(path)) for path in paths)
        return " ".join(f'(subpath "{path}")' for path in escaped)

    # The last rule that matches decides.
    return os.fsencode(f"""
        (version 1)
        (deny default)
        (allow file-read-metadata)
        (allow sysctl-read (sysctl-name-prefix "hw." "machdep." "kern.os" "kern.version"
                                               "kern.hostname" "kern.usrstack"))
        (allow signal (target self))
        (allow file-read* file-map-executable {below(readable)})
        (deny file-read-data {below(hidden)})
        (allow file-write-data (literal "/dev/null"))
        (allow file-read* file-write* {below([scratch])})
    """)


def restrict_self(profile: bytes) -> None:
    problem = ctypes.c_char_p()
    if ctypes.CDLL(None).sandbox_init(profile, ctypes.c_uint64(0), ctypes.byref(problem)):
        raise OSError(f"sandbox_init: {problem.value!r}")
