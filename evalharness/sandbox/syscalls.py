"""The system calls that a confined process may make. The rest fail as if the kernel lacked them."""

import errno
import os
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import cache

from evalharness.sandbox.confined.confinement import OWN_PID, SET_CHILD_SUBREAPER

if sys.platform != "win32":  # where nothing is judged, but benchmarks are still loaded
    import fcntl
    import resource
    import termios


# These touch only the process itself, or files, which Landlock and the private root guard.
ALLOWED = """
    read write readv writev pread64 pwrite64 preadv pwritev lseek sendfile close dup dup2 dup3
    stat fstat lstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink
    readlinkat getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
    rename renameat renameat2 symlink symlinkat creat ftruncate pipe pipe2
    brk mmap munmap mremap mprotect madvise msync mbind get_mempolicy membarrier
    futex set_robust_list set_tid_address rseq sched_yield sched_getaffinity getcpu exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait
    sigaltstack restart_syscall alarm setitimer getitimer pause
    clock_gettime clock_getres gettimeofday time times nanosleep clock_nanosleep getrusage
    getpid getppid gettid getuid geteuid getgid getegid getrlimit uname sysinfo getrandom
    poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
    eventfd2 sendto recvfrom getsockname getsockopt shutdown
"""
IGNORED = "fsync fdatasync"
# Landlock does not guard these, but copying a file makes them: so with it alone they do nothing.
MODES_AND_TIMES = "chmod fchmod fchmodat fchmodat2 utime utimes utimensat futimesat"
# The same outcome as for any other call, with a clearer message.
REFUSED = "socket fork vfork execve execveat ptrace chown fchown lchown fchownat truncate"
UNSUPPORTED = "getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr fallocate"
# What a process tree may do besides: start programs, and what compilers and runtimes call.
FOR_TREES = """
    fork vfork execve execveat wait4 waitid arch_prctl getpgid getpgrp getsid getresuid getresgid
    getgroups getpriority sched_getparam sched_getscheduler sched_get_priority_max
    sched_get_priority_min link linkat fadvise64 copy_file_range mincore sendmsg recvmsg
    timer_create timer_settime timer_gettime timer_delete timerfd_create timerfd_settime
    epoll_pwait2 close_range setrlimit
"""
FOR_SOCKETS = "bind listen accept accept4 connect getpeername setsockopt sendmmsg recvmmsg"
# The process group is what we watch and kill, so nobody leaves it. A lock could stall other jobs.
# Mono aborts if it cannot set its threads' priority.
IGNORED_IN_TREES = "setsid setpgid flock sched_setscheduler"
SET_NAME, GET_NAME = 15, 16
FCNTL_COMMANDS = "F_DUPFD F_DUPFD_CLOEXEC F_GETFD F_SETFD F_GETFL F_SETFL F_GETLK"

CLONE_VFORK, CLONE_PARENT, CLONE_THREAD, CLONE_NAMESPACES = 0x4000, 0x8000, 0x10000, 0x7E020000
OPTIMIZE, BINARY_TREE = 8, 2
SOCKET_TYPE_MASK = 0xF
INT_MASK = 0xFFFFFFFF  # the kernel ignores the upper half of an int argument


@cache
def compile_filter(
    is_tree: bool = False,
    signals_stay_inside: bool = False,
    others_are_read_only: bool = False,
    has_own_network: bool = False,
    may_fork: bool = True,
) -> bytes:
    """The three after the first say what other guards see to: that a tree cannot signal
    outsiders, that every file but the job's own is on a read-only mount, and that no socket leads
    outside.
    """
    import pyseccomp as seccomp  # needs the system's libseccomp

    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    with suppress(OSError):  # before libseccomp 2.5, the filter is only slower to load
        rules.set_attr(OPTIMIZE, BINARY_TREE)

    def add(action: int, names: str, *conditions: object) -> None:
        for name in names.split():
            if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:  # this machine has it
                rules.add_rule(action, name, *conditions)

    def arg(position: int, value: int, mask: int = INT_MASK) -> object:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    add(seccomp.ALLOW, ALLOWED)
    add(seccomp.ERRNO(0), IGNORED)
    add(seccomp.ALLOW if others_are_read_only else seccomp.ERRNO(0), MODES_AND_TIMES)
    for_trees = FOR_TREES if may_fork else FOR_TREES.replace("fork vfork", "")
    allowed = for_trees.split() if is_tree else []
    if has_own_network:
        allowed.append("socket")
        add(seccomp.ALLOW, FOR_SOCKETS)
        for family in (socket.AF_INET, socket.AF_INET6, socket.AF_UNIX):
            add(seccomp.ALLOW, "socket", arg(0, family))
    add(seccomp.ERRNO(errno.EPERM), " ".join(n for n in REFUSED.split() if n not in allowed))
    add(seccomp.ERRNO(errno.ENOTSUP), UNSUPPORTED)

    if is_tree:
        add(seccomp.ALLOW, for_trees)
        add(seccomp.ERRNO(0), IGNORED_IN_TREES)
        add(seccomp.ALLOW, "prlimit64", arg(0, 0))
        for option in (SET_NAME, GET_NAME, SET_CHILD_SUBREAPER):
            add(seccomp.ALLOW, "prctl", arg(0, option))
    else:
        add(seccomp.ALLOW, "prlimit64", arg(0, 0), seccomp.Arg(2, seccomp.EQ, 0))  # only reads
        add(seccomp.ALLOW, "prlimit64", arg(0, 0), arg(1, resource.RLIMIT_STACK))

    if is_tree and may_fork:
        add(seccomp.ALLOW, "clone", arg(0, 0, CLONE_NAMESPACES | CLONE_PARENT))
    else:  # threads, but no processes: one process is all there is to time, to cap and to kill
        thread_mask = CLONE_THREAD | CLONE_VFORK | CLONE_NAMESPACES
        add(seccomp.ALLOW, "clone", arg(0, CLONE_THREAD, thread_mask))
        add(seccomp.ERRNO(errno.EPERM), "clone", arg(0, 0, CLONE_THREAD))
    if is_tree and signals_stay_inside:
        add(seccomp.ALLOW, "kill tkill tgkill")
    else:  # it has no way to get itself SIGKILL, so that signal always means a fault from outside
        for name, position in (("kill", 1), ("tgkill", 2)):
            for bit in (1, 2, 4, 8, 16, 32):  # any signal that differs from SIGKILL in some bit
                other = arg(position, ~signal.SIGKILL & bit, bit)
                add(seccomp.ALLOW, name, arg(0, OWN_PID), other)

    # Before its version 3, Landlock lets a file that is opened for reading be truncated.
    for name, flags in (("open", 1), ("openat", 2)):
        add(seccomp.ALLOW, name, arg(flags, 0, os.O_TRUNC))
        for mode in (os.O_WRONLY, os.O_RDWR):
            add(seccomp.ALLOW, name, arg(flags, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE))

    # asyncio needs a pair. A stream pair, unlike a datagram one, can reach no other address.
    stream = arg(1, socket.SOCK_STREAM, SOCKET_TYPE_MASK)
    add(seccomp.ALLOW, "socketpair", arg(0, socket.AF_UNIX), stream)
    if is_tree:  # Rust starts its children with one of these, which is connected too
        packets = arg(1, socket.SOCK_SEQPACKET, SOCKET_TYPE_MASK)
        add(seccomp.ALLOW, "socketpair", arg(0, socket.AF_UNIX), packets)
    # Other commands can signal another process (F_SETOWN) or change a file that is only readable.
    for command in FCNTL_COMMANDS.split():
        add(seccomp.ALLOW, "fcntl", arg(1, getattr(fcntl, command)))
    for command in ("F_SETLK", "F_SETLKW"):  # SQLite locks its files, which nobody else can open
        add(seccomp.ERRNO(0), "fcntl", arg(1, getattr(fcntl, command)))
    for command in ["TCGETS", "TIOCGWINSZ", "FIOCLEX", "FIONCLEX", "FIONBIO", "FIONREAD"]:
        add(seccomp.ALLOW, "ioctl", arg(1, getattr(termios, command)))

    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()
