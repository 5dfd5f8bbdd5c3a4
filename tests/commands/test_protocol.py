"""
The protocol between commands and the daemon. Its layout and numbers are spelled out again here, so
that a change which would part two builds fails a test.
"""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import stat
import struct
import threading

import pytest

from harness import BLOCK, fails, opened
from host import USER, call_as, force_unmount, libc

VERSION = 2
WRITE, READ = 1, 2


def request_number(direction, number, size):
    return direction << 30 | size << 16 | 0xE5 << 8 | number


STATUS_LAYOUT = struct.Struct("=iBBHIIQII4Q64s192s4096s")
PASS_BYTES, FEED_BYTES = 3248, 8184
STATUS = request_number(READ, 1, STATUS_LAYOUT.size)
DAMAGED = request_number(READ | WRITE, 2, 4104)
SYNC = request_number(0, 3, 0)
PASS = request_number(READ | WRITE, 4, PASS_BYTES)
REPAIR_FEED = request_number(WRITE, 5, FEED_BYTES)
REPAIR_END = request_number(READ | WRITE, 6, 32)
REPAIR_BEGIN = request_number(WRITE, 9, 1056)
CONFIG_GET = request_number(READ | WRITE, 7, 1584)
CONFIG_SET = request_number(WRITE, 8, 40)
PARITY = request_number(READ | WRITE, 10, 40)
CATALOG = request_number(READ | WRITE, 11, 4256)
DECRYPT = request_number(READ | WRITE, 13, 4112)
CSUMS = request_number(READ | WRITE, 12, 8032)
VERSIONED = [PASS, REPAIR_BEGIN, REPAIR_FEED, REPAIR_END, CONFIG_GET, PARITY, CATALOG, CSUMS,
             DECRYPT]
OF_VERSION_1 = [request_number(READ | WRITE, 4, 1336), request_number(WRITE, 5, 12304),
                request_number(READ, 6, 8)]

# Offsets in a pass.
GOAL, FLAGS, ALGS, EXPECTED_ALGS, EXPECTED = 8, 12, 16, 24, 32
RESULT, RESULT_ALGS, DIGESTS, DAMAGE_COUNT, DAMAGE = 1056, 1080, 1088, 2112, 2120
VERIFY, COMPARE, LIST = 0, 2, 3
OK, CORRUPT = 0, 1
MD5, SHA256 = 1, 2

pytestmark = pytest.mark.configs("auto")


def send(path, request, fields=None, version=VERSION):
    """Sends a zeroed message with these 32-bit numbers or bytes at their offsets."""
    message = bytearray(request >> 16 & 0x3FFF)
    for offset, value in {0: version, **(fields or {})}.items():
        value = value if isinstance(value, bytes) else struct.pack("=I", value)
        message[offset:offset + len(value)] = value
    with opened(path, os.O_RDONLY) as fd:
        fcntl.ioctl(fd, request, message)
    return bytes(message)


def number_at(reply, offset):
    return struct.unpack_from("=I", reply, offset)[0]


@pytest.fixture
def damaged(volume, rng):
    """The content of "file", whose second block is damaged."""
    data = rng.randbytes(3 * BLOCK)
    (volume.mnt / "file").write_bytes(data)
    volume.remount().damage("file", BLOCK + 5)
    return data


def test_the_frozen_requests_keep_their_numbers_and_layout(volume, damaged):
    assert (STATUS, DAMAGED, SYNC) == (0x9140E501, 0xD008E502, 0xE503)
    with fails(errno.EIO):
        (volume.mnt / "file").read_bytes()
    fields = STATUS_LAYOUT.unpack(send(volume.mnt, STATUS))
    assert fields[:7] == (volume.pid, 0, 0, VERSION, 1, BLOCK, 1)
    assert ["auto", "cuda", "cpu", "xxhash"][fields[7]] == volume.status()["backend"]
    assert fields[-1].rstrip(b"\0") == bytes(volume.backing)
    assert send(volume.mnt, DAMAGED, {0: 0})[8:].rstrip(b"\0") == bytes(volume.backing / "file")
    with fails(errno.ENOENT):
        send(volume.mnt, DAMAGED, {0: 1})


def test_a_pass_carries_digests_by_their_ids(folder):
    path = folder / "file"
    path.write_bytes(b"content")
    md5, sha256 = hashlib.md5(b"content").digest(), hashlib.sha256(b"content").digest()
    reply = send(path, PASS, {GOAL: LIST, ALGS: 1 << SHA256})
    assert struct.unpack_from("=IIQ", reply, RESULT) == (OK, 0, len(b"content"))
    assert number_at(reply, RESULT_ALGS) & 1 << SHA256
    assert reply[DIGESTS + 64 * SHA256:][:64] == sha256.ljust(64, b"\0")
    for expected, status in (md5, OK), (md5[::-1], CORRUPT):
        fields = {GOAL: COMPARE, EXPECTED_ALGS: 1 << MD5, EXPECTED + 64 * MD5: expected}
        assert number_at(send(path, PASS, fields), RESULT) == status


def test_damage_is_located_and_repaired_in_pieces(volume, damaged):
    path = volume.mnt / "file"
    reply = send(path, PASS, {GOAL: VERIFY})
    assert (number_at(reply, RESULT), number_at(reply, DAMAGE_COUNT)) == (CORRUPT, 1)
    assert struct.unpack_from("=QQ", reply, DAMAGE) == (BLOCK, 2 * BLOCK)
    with opened(path, os.O_RDONLY) as fd:
        for offset in range(BLOCK, 2 * BLOCK, 8160):
            piece = damaged[offset:min(offset + 8160, 2 * BLOCK)]
            fcntl.ioctl(fd, REPAIR_FEED,
                        bytearray(struct.pack("=I4xQI4x8160s", VERSION, offset, len(piece), piece)))
        end = fcntl.ioctl(fd, REPAIR_END, struct.pack("=I28x", VERSION))
    assert end == struct.pack("=I4xQQ8x", VERSION, 1, BLOCK)
    assert path.read_bytes() == damaged


def test_requests_of_another_version_are_refused_and_logged_once(volume):
    path = volume.mnt / "file"
    path.write_bytes(b"content")
    for request in *OF_VERSION_1, request_number(READ | WRITE, 99, 16):
        with fails(errno.EPROTONOSUPPORT):
            send(path, request)
    for request in *VERSIONED, CONFIG_SET:
        for version in 0, 1, VERSION + 1:
            with fails(errno.EPROTONOSUPPORT):
                send(path, request, version=version)
    assert volume.log.count("another version of sumfs") == 1
    assert f"protocol version {VERSION}" in volume.log
    volume.ok("file")


def test_an_ioctl_that_is_not_ours_is_no_matter_of_versions(volume):
    with fails(errno.ENOTTY):
        send(volume.mnt, PASS ^ 0x100)
    assert "version" not in volume.log


@pytest.mark.parametrize("request_, fields", [
    *((request, {4: 1}) for request in VERSIONED if request != DECRYPT),
    (PASS, {GOAL: 11}), (PASS, {FLAGS: 128}), (PASS, {FLAGS: 1 << 31}), (PASS, {ALGS + 4: 1}),
    (PASS, {ALGS: 1 << 15}), (PASS, {EXPECTED_ALGS: 1 << 15}), (PASS, {EXPECTED_ALGS: 1 << 16}),
    (PASS, {EXPECTED: 1}), (PASS, {EXPECTED_ALGS: 1, EXPECTED + 20: 1}), (PASS, {RESULT: 1}),
    (REPAIR_FEED, {16: 8161}), (REPAIR_FEED, {20: 1}), (REPAIR_FEED, {24: 1}),
    (REPAIR_FEED, {8: struct.pack("=QI", 2**63 - 1, 1)}), (REPAIR_END, {8: 1}),
    (REPAIR_END, {24: 1}), (REPAIR_BEGIN, {8: 4}), (REPAIR_BEGIN, {12: 1}),
    (REPAIR_BEGIN, {20: 1 << 31}), (REPAIR_BEGIN, {24: 1 << 15}), (CONFIG_GET, {8: 1}),
    (CSUMS, {16: 1}), (CSUMS, {32: 1}), (PARITY, {8: 2}), (PARITY, {12: 1}), (PARITY, {16: 1}),
    (CATALOG, {8: 4}), (CATALOG, {12: 1 << 20}), (CATALOG, {16: 1}), (CATALOG, {96: 1}),
])
def test_a_malformed_request_is_refused(folder, request_, fields):
    (folder / "file").write_bytes(b"content")
    send(folder / "file", request_)
    with fails(errno.EINVAL):
        send(folder / "file", request_, fields)


def test_settings_are_validated_before_they_are_stored(volume):
    def settings(keys, block_bytes=0, parity=0, algs=b"", count=None):
        count = len(algs) if count is None else count
        return struct.pack("=4I16s", keys, block_bytes, parity, count, algs)

    path = volume.backing / ".sumfs/config"
    for wrong in (settings(0), settings(8), settings(1), settings(1, algs=b"\3"),
                  settings(1, algs=b"\1\1"), settings(1, algs=b"\xff"), settings(1, count=17),
                  settings(1, algs=b"\1\2", count=1), settings(2, 2048), settings(2, 12288),
                  settings(4, 4096), settings(4, parity=51), settings(2, 4096, parity=1)):
        with fails(errno.EINVAL):
            send(volume.mnt, CONFIG_SET, {8: wrong})
    assert not path.exists()
    right = settings(7, 8192, 50, bytes([SHA256, MD5]))
    send(volume.mnt, CONFIG_SET, {8: right})
    assert path.read_text() == "hash=sha256:md5\nblock_size=8K\nparity=50%\n"
    assert send(volume.mnt, CONFIG_GET)[8:] == right.ljust(1576, b"\0")


class FakeDaemon(threading.Thread):
    """Serves an empty directory through /dev/fuse, with a given reply to STATUS."""

    LOOKUP, FORGET, GETATTR, STATFS, INIT, OPENDIR, RELEASEDIR, IOCTL = 1, 2, 3, 17, 26, 27, 29, 39

    def __init__(self, path, version, backend=2):
        super().__init__(daemon=True)
        self.path, self.requests = path, set()
        self.status = STATUS_LAYOUT.pack(os.getpid(), 0, 0, version, 1 << MD5 | 1 << 15, 4096, 0,
                                         backend, 0, 0, 0, 0, 0, b"", b"", b"/srv/data")
        self.fd = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={self.fd},rootmode=40000,user_id=0,group_id=0".encode()
        assert libc.mount(b"/srv/data", bytes(path), b"fuse.sumfs", 0, options) == 0
        self.start()

    def reply(self, opcode, body):
        """Returns the reply's body, or an errno."""
        if opcode == self.IOCTL:
            request = number_at(body, 12)
            self.requests.add(request)
            return bytes(16) + self.status if request == STATUS else errno.ENOTTY
        return {
            self.INIT: struct.pack("=4I2HI40x", 7, 31, 0, 0, 0, 0, 4096),
            self.GETATTR: struct.pack("=16xQ52xII20x", 1, stat.S_IFDIR | 0o755, 2),
            self.STATFS: bytes(80), self.OPENDIR: bytes(16), self.RELEASEDIR: b"",
            self.LOOKUP: errno.ENOENT,
        }.get(opcode, errno.ENOSYS)

    def run(self):
        with contextlib.suppress(OSError):  # The unmount ends it.
            while request := os.read(self.fd, 1 << 20):
                opcode, unique = struct.unpack_from("=4xIQ", request)
                reply = self.reply(opcode, request[40:])
                error, body = (reply, b"") if isinstance(reply, int) else (0, reply)
                if opcode != self.FORGET:
                    os.write(self.fd, struct.pack("=IiQ", 16 + len(body), -error, unique) + body)

    def close(self):
        force_unmount(self.path)
        self.join()
        os.close(self.fd)


COMMANDS = [["scan"], ["verify"], ["manifest"], ["repair", "--from", "/"], ["forget"],
            ["config"], ["config", "hash=md5"]]


@pytest.mark.root
@pytest.mark.parametrize("field, version", [(0, 1), (VERSION + 1, VERSION + 1)])
def test_commands_name_both_versions_and_ask_nothing_more(sandbox, field, version):
    with contextlib.closing(FakeDaemon(sandbox.folder(), field)) as daemon:
        for command, *arguments in COMMANDS:
            done = sandbox.sumfs(command, daemon.path, *arguments, rc=2)
            assert (done.stdout, done.stderr) == ("", (
                f"sumfs: {daemon.path} was mounted by another version of sumfs: its daemon speaks "
                f"protocol version {version}, and this command version {VERSION}; "
                "unmount it and mount it again\n")), command
        assert daemon.requests == {STATUS}


@pytest.mark.root
@pytest.mark.parametrize("field", [0, VERSION + 1])
def test_status_works_with_any_version(sandbox, field):
    with contextlib.closing(FakeDaemon(sandbox.folder(), field)) as daemon:
        status = json.loads(sandbox.sumfs("status", daemon.path, "--json").stdout)
    assert [status[key] for key in ("backing", "hash", "block_size", "backend")] == \
        ["/srv/data", ["md5"], 4096, "cpu"]


@pytest.mark.root
def test_a_malformed_status_is_an_error_and_no_plain_directory(sandbox):
    with contextlib.closing(FakeDaemon(sandbox.folder(), VERSION, backend=4)) as daemon:
        for command, *arguments in ["status"], *COMMANDS:
            done = sandbox.sumfs(command, daemon.path, *arguments, rc=2)
            assert "cannot understand the daemon" in done.stderr, command


@pytest.mark.root
@pytest.mark.configs("encrypted")
def test_only_root_and_the_mounter_have_pages_decrypted(shared, folder):
    (folder / "file").write_bytes(b"secret")
    page = (shared.backing / folder.name / "file").read_bytes()
    assert send(folder, DECRYPT, {16: page})[16:23] == b"secret\0"
    with fails(errno.EINVAL):
        send(folder, DECRYPT, {4: 1, 16: page})
    with fails(errno.EBADMSG):
        send(folder, DECRYPT, {8: 1, 16: page})
    with fails(errno.EPERM):
        call_as(USER, send, folder, DECRYPT, {16: page})
