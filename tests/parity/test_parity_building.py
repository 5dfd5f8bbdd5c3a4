"""When parity is built, what it holds, and when it goes."""

import os

import pytest
import xxhash

from archive import EVERYWHERE, SIZES, Archive, listing, random_files, snapshot, write_tree
from harness import BLOCK, PAGE, attr, opened
from host import KIB, MIB, run, wait_until
from protection import (GROUP, ON_A_GPU, PLAIN_AND_ENCRYPTED, await_parity, geometry, parity_file,
                        parity_files, parity_state, protected, reed_solomon, set_parity, spoil)
from trials import append, commit, fill, read_at, verdict, write_at

everywhere = pytest.mark.parametrize("place", EVERYWHERE)
in_a_mount = pytest.mark.parametrize("place", PLAIN_AND_ENCRYPTED)


def allocated(path):
    return path.stat().st_blocks * 512


@pytest.mark.parametrize("place", [*EVERYWHERE, *ON_A_GPU])
def test_the_parity_file_is_as_the_format_says(sandbox, rng, place):
    percent = rng.choice([1, 5, 12, 50])
    archive = protected(sandbox, place, percent)
    sizes = {"byte": 1, "page": PAGE + 1, "one stripe": 300 * KIB + 7, "check pages": 4 * MIB + 9}
    for name, data in archive.fill(random_files(rng, sizes)).items():
        stored = (archive.backing / name).read_bytes()
        found = parity_file(archive, name).read_bytes()
        shape = geometry(percent, len(data), archive.volume.encrypted)
        assert len(found) == shape.region_bytes <= len(data) * (percent + 1) / 100 + 16 * KIB
        assert found[shape.parity_offset:-PAGE] == reed_solomon(stored, shape), name
        assert found[:PAGE] == found[-PAGE:]
        assert found[:24] == (b"sumfs-RS\2\0" + bytes([percent, archive.volume.encrypted])
                              + len(data).to_bytes(4, "little") + bytes(8))
        first_check = found[PAGE if shape.check_pages else 32:][:4]
        assert first_check == xxhash.xxh3_64_digest(stored[:PAGE].ljust(PAGE, b"\0"))[:3:-1]
    if archive.mounted:
        assert (archive.volume.status()["gpu_parity_bytes"] > 4 * MIB) == (
            archive.volume.config.backend == "cuda")


@pytest.mark.parametrize("place", ["unmounted", "unmounted-fake-gpu",
                                   pytest.param("unmounted-cuda", marks=pytest.mark.cuda)])
def test_a_scan_reads_once_for_digests_and_parity(sandbox, rng, place):
    archive = protected(sandbox, place)
    sizes = {f"f{i}": rng.randint(1, 300 * KIB) for i in range(150)} | {"large": 6 * MIB + 1}
    contents = archive.adopt(random_files(rng, sizes))
    done = archive.json("scan", archive.top)
    assert done.summary["bytes_read"] == sum(sizes.values()) and not done.stderr
    assert (done.summary["gpu_parity_bytes"] >= sum(sizes.values())) == (place != "unmounted")
    for name in "f0", "f149", "large":
        shape = geometry(5, sizes[name], False)
        assert (parity_file(archive, name).read_bytes()[shape.parity_offset:-PAGE]
                == reed_solomon(contents[name], shape))
    before = snapshot(archive.backing)
    assert archive.json("scan", archive.top).summary["not_read"] == len(sizes)
    assert archive.json("verify", archive.top).summary["ok"] == len(sizes)
    assert snapshot(archive.backing) == before


@everywhere
def test_a_scan_follows_the_setting(sandbox, rng, place):
    archive = Archive(sandbox, place)
    contents = archive.fill(random_files(rng))
    unprotected = {name: "unprotected" for name, data in contents.items() if data}
    for percent, is_enough in (5, False), (20, False), (2, True):
        set_parity(archive, percent)
        found = archive.json("verify", archive.top, rc=0 if is_enough else 3)
        assert found.statuses == ({} if is_enough else unprotected)
        archive.run("scan", archive.top)
        archive.run("verify", archive.top)
        assert sorted(path.stat().st_size for path in parity_files(archive)) == sorted(
            geometry(percent, SIZES[name], archive.volume.encrypted).region_bytes
            for name in unprotected)
    set_parity(archive, 0)
    archive.run("verify", archive.top)
    archive.run("scan", archive.top)
    assert parity_files(archive) == []


def test_a_lost_config_deletes_no_parity(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    archive.fill(random_files(rng))
    (archive.backing / ".sumfs/config").unlink()
    archive.run("scan", archive.top)
    spoil(archive.backing / "small", 5)
    assert archive.json("repair", archive.top).statuses == {"small": "healed"}


@in_a_mount
def test_a_mount_builds_parity_for_closed_files(sandbox, rng, place):
    archive = protected(sandbox, place)
    path = archive.volume.mount().mnt / "f"
    with opened(path) as fd:
        os.write(fd, rng.randbytes(MIB))
        assert parity_state(path) == "none"
    await_parity(path)
    with opened(path) as fd:
        os.pwrite(fd, b"edit", 99)
        assert parity_state(path) == "stale"
    assert verdict(path) == "ok" and parity_state(path) == "current"
    append(path, b"more")
    archive.volume.unmount()
    archive.volume.run("verify", archive.backing)
    assert len(parity_files(archive)) == 1


@in_a_mount
def test_a_plain_umount_finishes_parity_too(sandbox, rng, place):
    archive = protected(sandbox, place)
    write_tree(archive.volume.mount().mnt, random_files(rng))
    run("fusermount3", "-u", archive.top)
    archive.volume.wait()
    assert archive.volume.run("verify", archive.backing).stdout.startswith("4 files, 4 ok")


def test_unmount_shows_its_progress(sandbox, rng):
    archive = protected(sandbox, "mounted-fake-gpu")
    archive.volume.mount(env={"SUMFS_FAKE_DELAY_MS": "100"})
    write_tree(archive.top, {f"f{i}": rng.randbytes(99) for i in range(30)})
    assert "finishing parity: " in archive.volume.run("unmount", archive.top).stderr
    archive.volume.wait()
    archive.volume.run("verify", archive.backing)


def test_more_closed_files_than_descriptors_all_get_parity(sandbox, rng):
    archive = protected(sandbox, "mounted")
    archive.volume.mount(wrapper=["prlimit", "--nofile=512"])
    write_tree(archive.top, {f"f{i}": rng.randbytes(99) for i in range(600)})
    archive.volume.unmount()
    assert archive.volume.run("verify", archive.backing).stdout.startswith("600 files, 600 ok")


@in_a_mount
def test_groups_are_built_and_freed_one_by_one(sandbox, rng, place):
    """The file has data in its first, third and last groups, each in a sixteenth of the stripes."""
    archive = protected(sandbox, place, 1)
    volume, data = archive.volume.mount(), rng.randbytes(2 * BLOCK)
    path, offsets = volume.mnt / "f", [5, 2 * GROUP + 5, 4 * GROUP + 5]
    shape = geometry(1, GROUP if place == "mounted" else 253 * MIB, volume.encrypted)
    region = shape.rows * len(data)
    for offset in offsets:
        write_at(path, offset, data)
    os.truncate(path, 5 * GROUP)
    assert verdict(path) == "ok"
    parity = parity_file(archive, "f")
    assert 3 * region <= allocated(parity) < 4 * region

    # The second time they are the same bytes, which on an encrypted volume are other pages.
    for edit in data[::-1], data[::-1]:
        written = volume.io("wchar")
        write_at(path, offsets[1], edit)
        assert verdict(path) == "ok"
        assert volume.io("wchar") - written < 1.5 * region + len(data)
    volume.remount()
    for offset in offsets:
        volume.damage("f", offset + 9)
    assert [read_at(path, offset, len(data)) for offset in offsets] == [data, data[::-1], data]

    write_at(path, offsets[0], bytes(len(data)))
    os.truncate(path, 4 * (GROUP if place == "mounted" else 253 * MIB))
    assert verdict(path) == "ok"
    assert region <= allocated(parity) < 1.5 * region


@in_a_mount
def test_a_file_of_holes_takes_no_space_and_no_time(sandbox, place):
    archive = protected(sandbox, place)
    path = archive.volume.mount().mnt / "holes"
    path.touch()
    os.truncate(path, 1 << 43)
    assert (verdict(path), parity_state(path), parity_files(archive)) == ("ok", "current", [])


@in_a_mount
def test_parity_goes_with_its_file(sandbox, rng, place):
    archive = protected(sandbox, place)
    top = archive.top
    archive.fill({name: rng.randbytes(9999) for name in ("gone", "emptied", "replaced", "linked")})
    kept = parity_file(archive, "linked")
    os.link(top / "linked", top / "link")
    (top / "queued").write_bytes(b"x")
    for name in "gone", "linked", "queued":
        (top / name).unlink()
    os.truncate(top / "emptied", 0)
    os.rename(top / "link", top / "replaced")
    wait_until(lambda: commit(archive.volume) or parity_files(archive) == [kept], "the others go")
    assert verdict(top / "replaced") == "ok"


def test_scan_and_forget_remove_parity_that_nothing_names(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    archive.fill(random_files(rng))
    gone = parity_file(archive, "small")
    (archive.top / "small").unlink()
    archive.run("scan", archive.top, "--changed")
    assert len(parity_files(archive)) == 2 and not gone.exists()
    archive.volume.run("forget", archive.top)
    assert not (archive.top / ".sumfs").exists()


def test_a_copy_of_a_file_borrows_parity_until_a_scan(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    data = archive.fill({"f": rng.randbytes(5 * MIB)})["f"]
    for name in "healed", "deleted", "kept":
        run("cp", "-a", archive.top / "f", archive.top / name)
    spoil(archive.top / "healed", MIB)
    mnt = archive.volume.mount().mnt
    assert (mnt / "healed").read_bytes() == data
    (mnt / "deleted").unlink()
    write_at(mnt / "healed", 0, b"edit")
    archive.volume.unmount()
    archive.run("verify", archive.top)
    assert archive.json("scan", archive.top).summary["bytes_read"] < 6 * MIB
    assert parity_file(archive, "kept").read_bytes() == parity_file(archive, "f").read_bytes()
    assert len(parity_files(archive)) == 3


def test_a_volume_that_was_copied_keeps_its_parity(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    contents = archive.fill(random_files(rng))
    moved = Archive(sandbox, "unmounted", backing=sandbox.folder() / "moved")
    run("cp", "-a", archive.backing, moved.backing)
    assert moved.json("scan", moved.top).summary["bytes_read"] == 0
    assert len(parity_files(moved)) == 3
    spoil(moved.top / "sub/deep/large", 77)
    moved.run("repair", moved.top)
    assert moved.read("sub/deep/large") == contents["sub/deep/large"]


@everywhere
def test_damaged_data_gives_no_parity(sandbox, rng, place):
    archive = Archive(sandbox, place)
    archive.fill({"f": rng.randbytes(2 * MIB)})
    archive.volume.damage("f", MIB)
    set_parity(archive, 5)
    assert archive.json("scan", archive.top, rc=1).statuses == {"f": "corrupt"}
    assert parity_files(archive) == []


def test_a_file_that_differs_from_a_manifest_gets_no_parity(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    sums = sandbox.folder() / "SUMS"
    sums.write_text(listing(archive.adopt({"f": rng.randbytes(MIB)})))
    spoil(archive.top / "f", 1)
    archive.run("scan", archive.top, "--manifest", sums, rc=1)
    assert parity_files(archive) == []


def test_a_conversion_keeps_the_old_parity_of_a_damaged_file(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    data = archive.fill({"f": rng.randbytes(2 * MIB)})["f"]
    spoil(archive.top / "f", MIB)
    set_parity(archive, 10)
    archive.run("scan", archive.top, rc=1)
    assert archive.json("repair", archive.top).statuses == {"f": "healed"}
    assert archive.read("f") == data
    assert parity_file(archive, "f").stat().st_size == geometry(10, 2 * MIB, False).region_bytes


def test_files_that_were_edited_or_touched_outside_get_new_parity(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    archive.fill({name: rng.randbytes(MIB) for name in ("edited", "accepted", "touched")})
    write_at(archive.top / "edited", 5, b"edit")
    spoil(archive.top / "accepted", 5)
    os.utime(archive.top / "touched", (1, 1))
    archive.run("accept", archive.top / "accepted")
    archive.run("scan", archive.top, "--changed")
    for name in "edited", "accepted", "touched":
        data = archive.read(name)
        spoil(archive.top / name, 0, 99)
        archive.run("repair", archive.top / name)
        assert archive.read(name) == data
    assert len(parity_files(archive)) == 3


@pytest.mark.parametrize("place", ["unmounted", "mounted-encrypted"])
@pytest.mark.parametrize("cure", ["scan", "repair"])
def test_verify_finds_any_bad_sector_of_the_parity(sandbox, rng, place, cure):
    archive = protected(sandbox, place)
    archive.fill({"f": rng.randbytes(4 * MIB)})
    size = parity_file(archive, "f").stat().st_size
    shape = geometry(5, 4 * MIB, archive.volume.encrypted)
    for offset in 0, PAGE, shape.parity_offset - 1, shape.parity_offset, size - PAGE - 1, size - 1:
        spoil(parity_file(archive, "f"), offset)
        assert archive.json("verify", archive.top, rc=3).statuses == {"f": "unprotected"}
        archive.run(cure, archive.top)
        archive.run("verify", archive.top)
    for harm in os.unlink, lambda path: os.truncate(path, size // 2):
        harm(parity_file(archive, "f"))
        archive.run("verify", archive.top, rc=3)
        archive.run(cure, archive.top)
        archive.run("verify", archive.top)


@pytest.mark.root
@in_a_mount
def test_a_full_disk_leaves_files_unprotected_and_fails_no_write(sandbox, rng, place):
    disk = sandbox.disk("ext4", 64 * MIB)
    archive = protected(sandbox, place, 50, disk=disk)
    (disk.path / "room").write_bytes(bytes(5 * MIB))
    ballast = fill(disk)
    (disk.path / "room").unlink()
    mnt, data = archive.volume.mount().mnt, rng.randbytes(MIB)
    for name in "abcd":
        (mnt / name).write_bytes(data)
        assert verdict(mnt / name) in ("ok", "unprotected")
    assert archive.json("scan", mnt, rc=3).statuses["d"] == "unprotected"
    assert archive.volume.log.count("cannot store its parity") == 1
    ballast.unlink()
    archive.run("scan", mnt)
    archive.run("verify", mnt)


@pytest.mark.root
def test_a_lower_percentage_frees_a_nearly_full_disk(sandbox, rng):
    disk = sandbox.disk("ext4", 64 * MIB)
    archive = protected(sandbox, "unmounted", 50, disk=disk)
    archive.fill({"f": rng.randbytes(4 * MIB)})
    (disk.path / "room").write_bytes(bytes(MIB))
    fill(disk)
    (disk.path / "room").unlink()
    set_parity(archive, 1)
    archive.run("scan", archive.top)
    assert parity_file(archive, "f").stat().st_size == geometry(1, 4 * MIB, False).region_bytes


@pytest.mark.parametrize("fault, message", [
    ("SPOIL_FETCHED", "the GPU computed wrong parity"),
    ("FAIL_AT", "GPU"),
    ("NO_ROOM", "GPU"),
])
@pytest.mark.parametrize("size", [MIB, 20 * MIB])
def test_the_cpu_takes_over_from_a_faulty_gpu(sandbox, rng, fault, message, size):
    archive = protected(sandbox, "unmounted-fake-gpu")
    data = archive.adopt({"f": rng.randbytes(size)})["f"]
    done = archive.json("scan", archive.top, env={f"SUMFS_FAKE_{fault}": "3"})
    assert message in done.stderr
    shape = geometry(5, size, False)
    assert (parity_file(archive, "f").read_bytes()[shape.parity_offset:-PAGE]
            == reed_solomon(data, shape))
    assert len(parity_files(archive)) == 1


def test_encrypted_parity_shows_nothing_of_the_plaintext(sandbox):
    archive = protected(sandbox, "mounted-encrypted", 50)
    secret = b"the combination is 1234 " * 100
    archive.fill({"a": secret, "b": secret})
    first, second = (parity_file(archive, name).read_bytes() for name in "ab")
    assert secret[:16] not in first
    # Equal files share no check, stamp or sum.
    assert all(first[at:at + 4] != second[at:at + 4] for at in (24, 32, 4038, 4042))


def test_without_parity_a_volume_has_none(sandbox, rng):
    archive = Archive(sandbox, "mounted")
    archive.fill(random_files(rng))
    assert attr(archive.top / "small", "sumfs.parity") == "none" and not parity_files(archive)
    assert "user.sumfs.parity" not in os.listxattr(archive.top / "small")
