"""Who hashes for the tree commands, and that a failing GPU changes no result."""

import os

import pytest

from archive import archive_fixture  # noqa: F401
from archive import listing, places
from harness import attr, block_digests, digest, opened
from host import KIB, MIB, proc_number, spawn, wait_until

GPUS = ("unmounted-fake-gpu", pytest.param("unmounted-cuda", marks=pytest.mark.cuda))


@places(*GPUS)
def test_the_gpu_takes_the_blocks_of_one_file(archive, rng):
    archive.fill({"f": rng.randbytes(16 * MIB)})
    summary = archive.json("verify", archive.top).summary
    assert (summary["backend"], summary["gpu_bytes"]) == ("cuda", 16 * MIB)
    assert archive.json("verify", archive.top, "--quick").summary["gpu_bytes"] == 0


@places(*GPUS)
@pytest.mark.parametrize("warm", ["0", "1"])
@pytest.mark.parametrize("block", [4 * KIB, 64 * KIB, MIB])
def test_every_part_of_a_file_reaches_the_gpu_checked(archive, rng, block, warm):
    env = {"SUMFS_FAKE_WARM": warm}
    volume, data = archive.volume, rng.randbytes(3 * MIB - 1001)
    volume.mount("backend=xxhash", f"block_size={block}")
    for name in "sound", "damaged":
        (volume.mnt / name).write_bytes(data)
    volume.unmount()
    volume.damage("damaged", 2 * MIB - 5)
    assert archive.json("scan", archive.top, env=env, rc=1).statuses == {"damaged": "corrupt"}
    summary = archive.json("verify", archive.top / "sound", env=env).summary
    assert summary["gpu_bytes"] == len(data)
    volume.mount()
    blocks = [digest("sha1", data[start:start + block]) for start in range(0, len(data), block)]
    assert block_digests(volume.mnt / "sound", "sha1", len(blocks)) == blocks


@places(*GPUS)
def test_the_gpu_takes_many_whole_files(archive, rng):
    contents = archive.adopt({str(n): rng.randbytes(rng.randrange(100 * KIB)) for n in range(400)})
    summary = archive.json("verify", archive.top, "--manifest=-", input=listing(contents)).summary
    assert summary["ok"] == 400 and summary["gpu_bytes"] > summary["bytes_read"] / 2


@places("unmounted-fake-gpu")
def test_a_failing_gpu_changes_no_result(archive, rng):
    contents = archive.adopt({str(n): rng.randbytes(MIB + n) for n in range(30)})
    outcome = archive.json("scan", archive.top, env={"SUMFS_FAKE_FAIL_AT": "2"})
    assert outcome.summary["backend"] == "cpu" and "GPU" in outcome.stderr
    for name, data in contents.items():
        assert attr(archive.top / name, "sha1") == digest("sha1", data)
    archive.volume.run("verify", archive.top, "--backend=cpu")


@places("unmounted-fake-gpu")
def test_a_small_job_does_not_start_the_gpu(archive, rng):
    """A device that gives wrong answers would be complained about if it were started."""
    archive.adopt({"f": rng.randbytes(8 * MIB)})
    for command in ("scan", "verify"):
        done = archive.volume.run(command, archive.top, "--quiet", env={"SUMFS_FAKE_WRONG": "1"})
        assert done.stderr == ""


@places("unmounted-fake-gpu")
@pytest.mark.parametrize("algorithms, queued, starts", [
    ("sha1", 0, False), ("sha1:md5", 0, True), ("sha1", 300, True)])
def test_auto_starts_the_gpu_by_the_work_it_foresees(archive, algorithms, queued, starts):
    """The first files are 0.6 of the work that pays for a start. Their likes seem to follow."""
    sizes = [os.cpu_count() * 64 * MIB // 100] * 60 + [0] * queued
    for number, size in enumerate(sizes):
        with opened(archive.top / f"{number:03}") as fd:
            os.ftruncate(fd, size)
    done = archive.volume.run("scan", archive.top, "--hash", algorithms, "--jobs=2",
                              env={"SUMFS_FAKE_WRONG": "1"})
    assert ("GPU" in done.stderr) == starts
    assert attr(archive.top / "059", "sha1") == digest("sha1", bytes(sizes[0]))


@places("unmounted-fake-gpu")
def test_a_long_check_does_not_wait_for_a_gpu_that_is_slow_to_start(sandbox, archive, rng):
    data, card = rng.randbytes(os.cpu_count() * 256 * KIB), sandbox.folder()
    archive.fill({f"{number:04}": data * (number < 40) for number in range(1200)})
    (card / "stall-open").touch()
    with spawn(archive.volume.program, "verify", archive.top, "--quiet", "--jobs=2",
               env={"SUMFS_FAKE_CARD": str(card)}) as process:
        try:
            # One thread may have left its core to the start.
            wait_until(lambda: proc_number(process.pid, "io", "rchar") > 39 * len(data),
                       "the other files are read", 20)
            assert (card / "trace").read_text() == "open\n"
        finally:
            (card / "stall-open").unlink()
    assert process.returncode == 0


@places("unmounted-fake-gpu")
def test_cuda_without_a_gpu_is_refused_before_anything_is_made(archive):
    done = archive.run("scan", archive.top, env={"SUMFS_FAKE_ABSENT": "1"}, rc=2)
    assert len(done.stderr.splitlines()) == 1 and os.listdir(archive.top) == []
