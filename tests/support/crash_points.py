"""Kills a program at a random one of the system calls with which it changes a volume."""

import collections
import contextlib
import os
import re
import signal

from host import proc_number, run, spawn, wait_until

# What a killed program leaves on the disk is decided by which of these it has made.
CHANGING_CALLS = ("pwrite64", "ftruncate", "fallocate", "fsetxattr", "setxattr", "utimensat",
                  "mkdirat", "fchown", "unlinkat", "fsync", "fdatasync", "syncfs")

Call = collections.namedtuple("Call", "thread name arguments")


class CrashPoints:
    """
    For one kind of work, which is run again and again. It has begun with the first write to a file
    whose path ends in `suffix`. A run that gets to its end shows which calls follow that write, and
    later runs are killed on entering one of those. So the first run is never killed.
    """

    def __init__(self, rng, trace, suffix):
        self.rng, self.trace, self.suffix = rng, trace, suffix
        self.points, self.point = {}, None

    def strace(self):
        words = ["strace", "-fqy", "-s0", "-o", self.trace, f"-etrace={','.join(CHANGING_CALLS)}"]
        if self.points:
            # The name first, or half of all kills would come at one fsync or another.
            name = self.rng.choice(sorted(self.points))
            self.point = name, self.rng.choice(self.points[name])
            words.append("-einject={}:signal=KILL:when={}".format(*self.point))
        return words

    def run(self, volume, command):
        """Runs a command on the whole backing directory."""
        secret = ["--passfile", volume.passfile] if volume.encrypted else []
        # LeakSanitizer cannot work under strace.
        done = run(*self.strace(), volume.program, command, volume.backing, *secret, rc=None,
                   env={"LSAN_OPTIONS": "detect_leaks=0"})
        assert done.returncode in (0, 1, -signal.SIGKILL), done

    @contextlib.contextmanager
    def attached(self, volume):
        """The daemon may die in the body, or in the unmounting that follows it."""
        with spawn(*self.strace(), "-p", volume.pid) as strace:
            try:
                wait_until(lambda: all(proc_number(int(thread), "status", "TracerPid")
                                       for thread in os.listdir(f"/proc/{volume.pid}/task")),
                           "strace has attached")
                yield
                volume.run("unmount", volume.mnt, rc=None)
                status = volume.daemon.wait(60)
                strace.wait(60)
            finally:
                strace.kill()
        if status == -signal.SIGKILL:
            volume.kill()
        else:
            volume.wait(None if volume.sanitized else 0)

    def has_hit(self):
        """Whether the last run was killed in the middle of its work."""
        text = self.trace.read_text()
        calls = [Call(*found) for found in re.findall(r"^(\d+) +(\w+)\((.*)", text, re.M)]
        writes = [number for number, call in enumerate(calls)
                  if call.name == "pwrite64" and f"{self.suffix}>" in call.arguments]
        if "+++ killed by SIGKILL" in text:
            return bool(writes) and writes[0] < len(calls) - 1

        assert writes, f"there was no work to do\n{text}"
        # strace counts for each thread by itself.
        counts, self.points = collections.Counter(), {}
        for number, call in enumerate(calls):
            counts[call.thread, call.name] += 1
            if number > writes[0]:
                self.points.setdefault(call.name, []).append(counts[call.thread, call.name])
        return False
