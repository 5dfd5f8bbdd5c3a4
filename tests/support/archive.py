"""What the tests of the tree commands share: a volume seen mounted or not, and parsed results."""

import json
import os
from dataclasses import dataclass, replace

import pytest

from harness import BLOCK, CONFIGS, Sandbox, digest, regular_files
from host import MIB
from trials import quick_volume

# Where a command runs, and on what.
PLAIN = ("unmounted", "mounted")
EVERYWHERE = (*PLAIN, "unmounted-encrypted", "mounted-encrypted")
BACKENDS = [*(f"unmounted-{name}" for name in ("xxhash", "cpu", "fake-gpu")), "mounted-fake-gpu",
            *(pytest.param(place, marks=pytest.mark.cuda)
              for place in ("unmounted-cuda", "mounted-cuda", "unmounted-encrypted-cuda"))]

# Empty, within a block, with its table in the record, and with a table file.
SIZES = {"empty": 0, "small": 1000, "sub/medium": 3 * BLOCK + 17, "sub/deep/large": 4 * MIB + 5}


def places(*names):
    """Runs a test that takes `archive` in each of these places."""
    return pytest.mark.parametrize("archive", names, indirect=True)


def write_tree(top, contents):
    for name, data in contents.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_bytes(data)


def random_files(rng, sizes=SIZES):
    return {name: rng.randbytes(size) for name, size in sizes.items()}


def listing(contents, algorithm="sha1"):
    return "".join(f"{digest(algorithm, data)}  {name}\n" for name, data in contents.items())


def snapshot(top):
    """Everything about the files under `top` that a command could change."""
    def state(path):
        st = path.stat()
        names = {name: os.getxattr(path, name) for name in os.listxattr(path)}
        return st.st_mode, st.st_mtime_ns, st.st_ctime_ns, names, digest("sha1", path.read_bytes())

    return {path: state(path) for path in regular_files(top)}


def block_range(index):
    return [index * BLOCK, (index + 1) * BLOCK - 1]


@dataclass
class Outcome:
    """The output of a command under --json."""

    lines: dict
    summary: dict
    stderr: str

    @classmethod
    def of(cls, done, top=None):
        *lines, last = map(json.loads, done.stdout.splitlines())
        prefix = f"{top}/" if top else ""
        return cls({line["path"].removeprefix(prefix): line for line in lines}, last["summary"],
                   done.stderr)

    @property
    def statuses(self):
        return {name: line["status"] for name, line in self.lines.items()}


class Archive:
    """A volume whose files the commands reach at `top`."""

    def __init__(self, sandbox, place, **options):
        state, _, config = place.partition("-")
        make = Sandbox.volume if "backing" in options else quick_volume
        if config == "encrypted-fake-gpu":
            config = replace(CONFIGS["fake-gpu"], encrypted=True)
        self.volume = make(sandbox, config or "auto", **options)
        self.mounted = state == "mounted"
        self.backing = self.volume.backing
        self.top = self.volume.mnt if self.mounted else self.backing

    def fill(self, contents):
        """Puts files there, and gives them digests."""
        if not self.mounted and not self.volume.encrypted:
            write_tree(self.backing, contents)
            self.run("scan", self.top)
            return contents
        self.volume.mount()
        write_tree(self.volume.mnt, contents)
        if self.mounted:
            self.run("scan", self.top)
        else:
            self.volume.unmount()
        return contents

    def adopt(self, contents):
        """Puts files in a plain volume behind the back of sumfs."""
        write_tree(self.backing, contents)
        if self.mounted and not self.volume.daemon:
            self.volume.mount()
        return contents

    def read(self, name):
        """What the file holds, through a mount only if it must be decrypted."""
        if self.mounted or not self.volume.encrypted:
            return (self.top / name).read_bytes()
        data = (self.volume.mount().mnt / name).read_bytes()
        self.volume.unmount()
        return data

    def run(self, command, *args, **options):
        return self.volume.run(command, *args, "--backend", self.volume.config.backend, **options)

    def json(self, command, *args, **options):
        return Outcome.of(self.run(command, *args, "--json", **options), self.top)


@pytest.fixture(name="archive")
def archive_fixture(request, sandbox):
    return Archive(sandbox, getattr(request, "param", "unmounted"))


def is_recorded(path):
    return "user.sumfs.record" in os.listxattr(path)


def tag(path, data, mtime_ns=None):
    """As cshatag does."""
    seconds, nanoseconds = divmod(mtime_ns or path.stat().st_mtime_ns, 10**9)
    os.setxattr(path, "user.shatag.sha256", digest("sha256", data).encode())
    os.setxattr(path, "user.shatag.ts", f"{seconds:010}.{nanoseconds:09}".encode())
