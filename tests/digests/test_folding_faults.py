"""No fold says ok of bad data, or gives a wrong digest: with damage, a lost table or a bad GPU."""

import errno
import json
import os
import shutil

import pytest

from archive import (BACKENDS, EVERYWHERE, Archive, archive_fixture, block_range,  # noqa: F401
                     places, write_tree)
from checksums import COMBINING, FORMAT_2_ALGORITHMS, checksum
from harness import BLOCK, attr, fails
from host import MIB, run
from reader import with_checksum
from trials import reader_of


def with_hash(archive, algorithms, **settings):
    pairs = [f"{key}={value}" for key, value in {"hash": algorithms, **settings}.items()]
    if not archive.volume.encrypted:
        archive.run("scan", archive.backing)
    run(archive.volume.program, "config", archive.backing, *pairs)
    return archive


@places(*EVERYWHERE, *BACKENDS)
@pytest.mark.parametrize("algorithm", FORMAT_2_ALGORITHMS)
def test_damage_is_located_and_the_digest_stays_that_of_the_right_content(archive, rng, algorithm):
    data = with_hash(archive, algorithm).fill({"file": rng.randbytes(9 * BLOCK + 1)})["file"]
    assert archive.json("verify", archive.top).summary["ok"] == 1
    archive.volume.damage("file", 4 * BLOCK + BLOCK // 2)
    assert archive.json("verify", archive.top, rc=1).lines["file"]["ranges"] == [block_range(4)]
    assert archive.run("manifest", archive.top, rc=None).stdout == (
        f"{checksum(algorithm, data)}  file\n")


@places("unmounted", "unmounted-fake-gpu")
@pytest.mark.parametrize("algorithm, polynomial", [("crc32c", 0x105EC76F1),
                                                   ("crc64nvme", 0x134D926535897936B)])
def test_damage_that_keeps_the_crc_is_found(archive, rng, algorithm, polynomial):
    """Adding the polynomial to a message leaves its CRC as it is."""
    data = with_hash(archive, algorithm).fill({"file": rng.randbytes(3 * BLOCK)})["file"]
    for bit in range(polynomial.bit_length()):
        if polynomial >> bit & 1:
            archive.volume.damage("file", BLOCK + bit // 8, 1 << bit % 8)
    assert checksum(algorithm, (archive.backing / "file").read_bytes()) == checksum(algorithm, data)
    assert archive.json("verify", archive.top, rc=1).statuses == {"file": "corrupt"}


@places("unmounted", "mounted", "mounted-encrypted", "unmounted-fake-gpu")
def test_parity_heals_by_the_values_in_the_table(archive, rng):
    data = with_hash(archive, "blake3", parity="10%").fill({"file": rng.randbytes(2 * MIB)})["file"]
    archive.volume.damage("file", MIB + 1)
    assert archive.json("repair", archive.top).statuses == {"file": "healed"}
    assert archive.read("file") == data


@pytest.mark.configs("auto", "encrypted")
@pytest.mark.parametrize("damaged", [False, True])
def test_a_lost_table_gives_the_right_digest_or_an_error(sandbox, config, rng, damaged):
    data = rng.randbytes(8 * MIB)
    volume = sandbox.volume(config).mount("hash=blake3:sha1")
    (volume.mnt / "file").write_bytes(data)
    volume.unmount()
    for table in (volume.backing / ".sumfs").glob("*/*"):
        table.unlink()
    if damaged:
        volume.damage("file", MIB)
    volume.mount("hash=blake3:crc32c")
    assert attr(volume.mnt / "file", "blake3") == checksum("blake3", data)
    if damaged:
        with fails(errno.EIO):
            attr(volume.mnt / "file", "crc32c")
    else:
        assert attr(volume.mnt / "file", "crc32c") == checksum("crc32c", data)


@pytest.mark.parametrize("job", [1, 2, 7, 40])
def test_one_wrong_answer_of_the_gpu_reaches_no_digest(sandbox, rng, job):
    data, env = rng.randbytes(3 * MIB), {"SUMFS_FAKE_SPOIL_JOB": str(job)}
    right = checksum("blake3", data)
    volume = sandbox.volume("fake-gpu").mount("hash=blake3", env=env)
    (volume.mnt / "written").write_bytes(data)
    assert attr(volume.mnt / "written", "blake3") == right
    volume.unmount()

    write_tree(volume.backing, {"read": data})
    for command in "manifest", "scan":
        done = volume.run(command, volume.backing / "read", "--hash", "blake3", "--backend", "cuda",
                          env=env)
        assert "two answers" in done.stderr
        assert (done.stdout if command == "manifest" else
                attr(volume.backing / "read", "blake3")).startswith(right)
    assert volume.run("verify", volume.backing).stderr == ""


@places("unmounted", *BACKENDS[:3], BACKENDS[4])
def test_many_threads_scan_one_file_whose_chunks_come_back_out_of_order(archive, rng):
    data = archive.adopt({"file": rng.randbytes(40 * MIB + 3)})["file"]
    archive.run("scan", archive.top, "--hash", "blake3:crc32c", "--jobs", "8")
    for algorithm in COMBINING[:2]:
        assert attr(archive.top / "file", algorithm) == checksum(algorithm, data)
    assert archive.json("verify", archive.top).summary["ok"] == 1


def test_no_file_is_taken_for_moved_on_the_word_of_a_crc32c(archive, rng):
    with_hash(archive, "crc32c").fill({"one": rng.randbytes(BLOCK)})
    shutil.copy(archive.top / "one", archive.top / "two")
    (archive.top / "one").unlink()
    *lines, _ = archive.run("scrub", archive.top, "--json", rc=1).stdout.splitlines()
    assert [json.loads(line)["status"] for line in lines] == ["missing"]


@pytest.mark.parametrize("job", [1, 2, 3, 4])
def test_a_value_that_is_folded_only_later_is_computed_twice_too(sandbox, rng, job):
    volume, data = sandbox.volume("fake-gpu"), rng.randbytes(BLOCK)
    write_tree(volume.backing, {"file": data})
    volume.run("scan", volume.backing, "--hash", "blake3", "--backend", "cuda",
               env={"SUMFS_FAKE_SPOIL_JOB": str(job)})
    volume.mount("hash=blake3").sh("printf x >>file")
    assert attr(volume.mnt / "file", "blake3") == checksum("blake3", data + b"x")


def test_one_wrong_value_and_the_digest_folded_from_it_are_no_damage(sandbox, rng):
    volume, data = sandbox.volume().mount("hash=blake3"), rng.randbytes(2 * BLOCK)
    (volume.mnt / "file").write_bytes(data)
    volume.unmount()
    record = os.getxattr(volume.backing / "file", "user.sumfs.record")
    value = bytes.fromhex(reader_of(volume).entries("file")[0][1]["blake3"])
    os.setxattr(volume.backing / "file", "user.sumfs.record",
                with_checksum(record[:-8].replace(value, value[::-1])))
    volume.mount("hash=blake3").sh("printf x >>file")
    assert attr(volume.mnt / "file", "blake3") != checksum("blake3", data + b"x")
    assert attr(volume.mnt / "file", "sumfs.verify") == "ok" and "is corrected" in volume.log
    assert attr(volume.mnt / "file", "blake3") == checksum("blake3", data + b"x")
