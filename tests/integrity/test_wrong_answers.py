"""The GPU answers wrongly, once: that is neither damage nor a digest to keep."""

import errno
import os

import pytest

import reader
from archive import listing
from harness import BLOCK, Config, attr, digest, fails, holds, strip_attributes
from host import MIB
from trials import findings, populate, quick_volume, reader_of, verdict

pytestmark = pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])


@pytest.fixture
def volume(sandbox, encrypted):
    return quick_volume(sandbox, Config("cuda", encrypted, "tests/sumfs-fake-gpu"))


def spoil(job):
    return {"SUMFS_FAKE_SPOIL_JOB": str(job)}


def fill(volume, data, **options):
    populate(volume.mount(**options), {"f": data})
    volume.unmount()


def forget_record(volume):
    strip_attributes(volume.backing / "f")


def spoil_whole_digest(volume, data):
    """Changes the record's SHA-1, as a GPU would have that got it wrong."""
    stored = reader_of(volume)
    right = bytes.fromhex(digest("sha1", data))
    _, file_id, _, body = stored.record_parts("f")
    assert body.count(right) == 1
    head = os.getxattr(volume.backing / "f", reader.RECORD)[:25 if file_id else 3]
    record = reader.seal(head, body.replace(right, right[::-1]), stored.bookkeeping_key(file_id),
                         head[18:24])
    os.setxattr(volume.backing / "f", reader.RECORD, record)


def test_a_wrong_answer_while_verifying_is_no_damage(volume, rng):
    data = rng.randbytes(5 * BLOCK)
    fill(volume, data)
    for job in range(1, 6):
        volume.run("verify", volume.backing, "--backend=cuda", env=spoil(job))
    for job in range(1, 4):
        assert verdict(volume.mount(env=spoil(job)).mnt / "f") == "ok"
        assert volume.status()["damaged"] == []
        volume.unmount()


@pytest.mark.parametrize("size", [5 * BLOCK, 4 * MIB])
def test_a_wrong_stored_block_digest_is_corrected_and_logged(volume, rng, size):
    data = rng.randbytes(size)
    fill(volume, data, env=spoil(2))
    with pytest.raises(reader.Damaged):
        reader_of(volume).check("f")
    assert "is wrong" in volume.run("verify", volume.backing).stderr

    assert verdict(volume.mount().mnt / "f") == "ok"
    assert "was wrong, and is corrected" in volume.log
    holds(volume.remount().mnt / "f", data, ["sha1"])
    assert volume.log.count("is corrected") == 1
    volume.unmount()
    assert reader_of(volume).check("f") == "ok"


@pytest.mark.parametrize("job", range(1, 5))
def test_no_wrong_answer_becomes_a_whole_digest_or_contradicts_a_list(volume, rng, job):
    """The file has two blocks, and the GPU computes its whole digest twice."""
    data = rng.randbytes(2 * BLOCK)
    fill(volume, data)
    for listed in [], ["--manifest", "-"]:
        forget_record(volume)
        done = volume.run("scan", volume.backing, "--backend=cuda", *listed,
                          input=listing({"f": data}), env=spoil(job))
        assert ("the GPU gave two answers" in done.stderr) == (job > 2)
        assert volume.run("manifest", volume.backing).stdout == listing({"f": data})
        assert findings(volume, rc=0) == {}
    volume.run("verify", volume.backing, "--backend=cuda", "--manifest", "-",
               input=listing({"f": data}), env=spoil(min(job, 2)))


@pytest.mark.parametrize("finder", ["list", "verify"])
def test_a_wrong_stored_whole_digest_is_corrected_and_logged(volume, rng, finder):
    data = rng.randbytes(3 * BLOCK)
    populate(volume.mount("backend=xxhash"), {"f": data})
    volume.unmount()
    spoil_whole_digest(volume, data)
    path = volume.mount().mnt / "f"
    wrong = attr(path, "sha1")
    assert wrong != digest("sha1", data)
    if finder == "list":
        volume.run("scan", volume.mnt, "--manifest", "-", input=listing({"f": data}))
    assert verdict(path) == "ok"
    assert f"{wrong}, was wrong, and is corrected" in volume.log
    assert attr(volume.remount().mnt / "f", "sha1") == digest("sha1", data)


def test_two_digests_that_speak_against_the_data_are_believed(volume, rng):
    data = rng.randbytes(3 * BLOCK)
    fill(volume, data, env=spoil(2))
    spoil_whole_digest(volume, data)
    for _ in range(2):
        assert verdict(volume.mount().mnt / "f") == f"corrupt {BLOCK}-{2 * BLOCK - 1}"
        volume.unmount()


def test_real_damage_is_not_put_down_to_the_gpu(volume, rng):
    fill(volume, rng.randbytes(5 * BLOCK), env=spoil(2))
    volume.damage("f", BLOCK + 9000)
    path = volume.mount(env={"SUMFS_FAKE_SPOIL_PAGE": "3"}).mnt / "f"
    assert verdict(path) == f"corrupt {BLOCK}-{2 * BLOCK - 1}"
    with fails(errno.EIO):
        path.read_bytes()


def test_a_page_that_the_gpu_refuses_is_read_by_the_cpu(volume, rng):
    data = rng.randbytes(5 * BLOCK)
    fill(volume, data)
    env = {"SUMFS_FAKE_SPOIL_PAGE": "3"}
    assert (volume.mount(env=env).mnt / "f").read_bytes() == data
    assert volume.status()["damaged"] == []
    volume.unmount()
    volume.run("verify", volume.backing, "--backend=cuda", env=env)
