"""Mounting sumfs and the FUSE filesystems that it is compared with."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from report import SUMFS, SUMFS_CPU
from rig import Rig
from timing import TIMEOUT_S, Failure, Word, check, run

MOUNT_TIMEOUT_S = 60


@dataclass(frozen=True)
class Contender:
    name: str
    program: str
    options: tuple[str, ...] = ()
    encrypted: bool = False
    init_options: tuple[str, ...] = ()

    @property
    def is_sumfs(self) -> bool:
        return self.program == "sumfs"


MERGERFS = Contender("mergerfs", "mergerfs", ("cache.files=off", "minfreespace=0"))
GOCRYPTFS = Contender("gocryptfs", "gocryptfs", encrypted=True)
FUSE_PEERS = [MERGERFS, GOCRYPTFS, Contender("passthrough_ll", "passthrough_ll"),
              Contender("passthrough_ll direct", "passthrough_ll", ("cache=never",))]


def sumfs_contenders(rig: Rig, *options: str, encrypted: bool = False) -> list[Contender]:
    """sumfs with its default back end and, where that is the GPU, with backend=cpu too."""
    contenders = [Contender(SUMFS, "sumfs", options, encrypted)]
    if rig.gpu:
        contenders.append(Contender(SUMFS_CPU, "sumfs", (*options, "backend=cpu"), encrypted))
    return contenders


class Mount:
    """
    A contender's volume in the folder `top`. With `shared`, all contenders that store plain files
    use one backing directory, which suits reading only.
    """

    def __init__(self, rig: Rig, contender: Contender, top: Path, shared: bool = False) -> None:
        self.rig, self.contender = rig, contender
        own = top / contender.name.replace(" ", "-").replace("=", "-")
        self.path, self.log, self.passfile = own / "mnt", own / "log", top / "passphrase"
        if not shared:
            self.backing = own / "backing"
        else:
            self.backing = top / (f"{contender.program}-pages" if contender.encrypted else "plain")
        self.path.mkdir(parents=True)
        if not self.backing.exists():
            self.create()

    def create(self) -> None:
        self.backing.mkdir()
        if not self.contender.encrypted:
            return
        self.passfile.write_text("benchmark\n")
        if self.contender.is_sumfs:
            run(self.rig.sumfs, "init", "--encrypt", *self.contender.init_options, self.backing,
                "--passfile", self.passfile)
        else:
            run("gocryptfs", "-init", "-scryptn", "10", "-passfile", self.passfile, self.backing)

    def command(self) -> list[Word]:
        program, options = self.contender.program, list(self.contender.options)
        command: list[Word]
        if program == "gocryptfs":
            return [program, "-fg", "-passfile", self.passfile, self.backing, self.path]
        if program == "passthrough_ll":
            command = [program, self.path]
            options.append(f"source={self.backing}")
        elif program == "mergerfs":
            command = [program, self.backing, self.path]
        else:
            command = [self.rig.sumfs, "mount", self.backing, self.path]
            options += [f"passfile={self.passfile}"] * self.contender.encrypted
        return [*command, "-f", *(["-o", ",".join(options)] if options else [])]

    @contextlib.contextmanager
    def mounted(self) -> Iterator[None]:
        with open(self.log, "wb") as log:
            self.daemon = subprocess.Popen(self.command(), stdin=subprocess.DEVNULL, stdout=log,
                                           stderr=log)
        try:
            deadline = time.monotonic() + MOUNT_TIMEOUT_S
            while not self.path.is_mount():
                if self.daemon.poll() is not None or time.monotonic() > deadline:
                    raise Failure(f"{self.contender.name} did not mount: {self.log.read_text()}")
                time.sleep(0.005)
            yield
            if self.daemon.returncode is None:
                self.check_backend()
                self.unmount()
        except BaseException:
            # Detached, or removing the work directory would reach into the mount.
            subprocess.run(["fusermount3", "-uzq", self.path])
            self.daemon.kill()
            self.daemon.wait()
            raise

    def unmount(self) -> None:
        if self.contender.is_sumfs:
            run(self.rig.sumfs, "unmount", self.path)
        else:
            run("fusermount3", "-u", self.path)
        self.daemon.wait(TIMEOUT_S)

    def status(self) -> Any:
        return json.loads(run(self.rig.sumfs, "status", self.path, "--json"))

    def check_backend(self) -> None:
        """A figure must not pass for the GPU's after the CPU has taken over."""
        if self.rig.gpu and self.contender.name == SUMFS:
            status = self.status()
            check(status["backend"] == "cuda", f"the GPU is not at work: {status}")

    def cpu_seconds(self) -> float:
        """What the daemon has used, in user and kernel mode."""
        fields = Path(f"/proc/{self.daemon.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def bytes_read(self) -> tuple[int, int]:
        """What the daemon has asked for, and what that took from the disk with read-ahead."""
        lines = Path(f"/proc/{self.daemon.pid}/io").read_text().splitlines()
        counts = dict(line.split(": ") for line in lines)
        return int(counts["rchar"]), int(counts["read_bytes"])
