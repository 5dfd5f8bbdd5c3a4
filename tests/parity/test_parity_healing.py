"""Reads and repairs heal from parity, and never make anything worse."""

import concurrent.futures
import errno
import os
import struct
import threading

import pytest

from archive import EVERYWHERE, block_range, random_files, snapshot, write_tree
from harness import BLOCK, PAGE, attr, digest, fails, mtime_kept, opened
from host import KIB, MIB, USER, run, wait_until
from protection import (GROUP, ON_A_GPU, PLAIN_AND_ENCRYPTED, geometry, parity_file, parity_state,
                        protected, spoil, zero)
from trials import read_at, spliced, verdict, write_at

everywhere = pytest.mark.parametrize("place", EVERYWHERE)
in_a_mount = pytest.mark.parametrize("place", PLAIN_AND_ENCRYPTED)
SIZE = 4 * MIB + 5
RUN = SIZE * 45 // 1000  # What 5% promises.


def stored(archive, name="f"):
    """What healing must give back exactly, even on an encrypted volume."""
    path = archive.backing / name
    return digest("sha1", path.read_bytes()), path.stat().st_mtime_ns, path.stat().st_mode


def with_file(sandbox, rng, place, size=SIZE, **options):
    archive = protected(sandbox, place, **options)
    return archive, archive.fill({"f": rng.randbytes(size)})["f"]


@pytest.mark.parametrize("place", [*PLAIN_AND_ENCRYPTED, *ON_A_GPU[1:3], *ON_A_GPU[4:]])
def test_a_read_heals(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    before, volume, path = stored(archive), archive.volume, archive.backing / "f"
    harms = [(spoil, 0, 1), (spoil, SIZE - 1, 1), (zero, MIB + 77, RUN), (spoil, SIZE - RUN, RUN)]
    for harm, offset, length in harms:
        volume.remount()
        harm(path, offset, length)
        assert (archive.top / "f").read_bytes() == data
        assert stored(archive) == before
    assert volume.log.count(f"{path}: healed from parity") >= len(harms)
    assert (volume.status()["gpu_parity_bytes"] > 0) == (volume.config.backend == "cuda")
    assert (verdict(archive.top / "f"), volume.status()["damaged"]) == ("ok", [])


def test_a_wrong_answer_of_the_gpu_is_not_used(sandbox, rng):
    archive, data = with_file(sandbox, rng, "unmounted-fake-gpu")
    spoil(archive.top / "f", 9, 3 * PAGE)
    done = archive.json("repair", archive.top, env={"SUMFS_FAKE_SPOIL_DECODED": "2"})
    assert done.summary["gpu_parity_bytes"] > 0 and archive.read("f") == data


@in_a_mount
def test_a_read_only_mount_gives_the_right_bytes_and_writes_nothing(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    archive.volume.remount("ro").damage("f", MIB + 5)
    before = snapshot(archive.backing)
    assert (archive.top / "f").read_bytes() == data
    assert snapshot(archive.backing) == before
    assert "cannot be written back: Read-only" in archive.volume.log
    assert archive.volume.status()["damaged"] == [str(archive.backing / "f")]


@in_a_mount
def test_a_write_or_a_digest_that_meets_damage_heals_it(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    path = archive.top / "f"
    archive.volume.remount().damage("f", MIB)
    assert attr(path, "md5") == digest("md5", data)
    archive.volume.damage("f", 2 * BLOCK + 20000)
    write_at(path, 2 * BLOCK, b"edit")
    archive.volume.remount()
    assert verdict(path) == "ok" and path.read_bytes() == spliced(data, 2 * BLOCK, b"edit")


@everywhere
def test_verify_tells_what_repair_will_heal(sandbox, rng, place):
    archive = protected(sandbox, place)
    contents = archive.fill(random_files(rng, dict.fromkeys(["fine", "light", "heavy"], SIZE)))
    before = stored(archive, "light")
    archive.volume.damage("light", 3 * BLOCK + 9000)
    spoil(archive.backing / "heavy", 0, MIB)
    damaged = snapshot(archive.backing)
    found = archive.json("verify", archive.top, rc=1)
    assert {name: line["repairable"] for name, line in found.lines.items()} == {
        "light": True, "heavy": False}
    assert "light can be healed" in found.stderr
    assert archive.json("repair", archive.top, "--dry-run", rc=1).summary["would_repair"] == 1
    assert snapshot(archive.backing) == damaged

    heavy = stored(archive, "heavy")
    done = archive.json("repair", archive.top, rc=1)
    assert done.statuses == {"light": "healed", "heavy": "corrupt"}
    assert done.lines["light"]["ranges"] == [block_range(3)]
    assert "heavy: it has no current parity, or more damage" in done.stderr
    assert (stored(archive, "light"), stored(archive, "heavy")) == (before, heavy)
    assert archive.read("light") == contents["light"]


def test_a_healing_is_printed_even_under_quiet(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    archive.fill({"a": b"a" * 99, "b": b"b" * 99})
    spoil(archive.top / "a", 5)
    done = archive.run("repair", archive.top / "a", archive.top / "b", "--quiet")
    assert done.stdout == f"healed {archive.top}/a 0-98\n"


@in_a_mount
def test_too_much_damage_gives_eio_for_just_its_blocks(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    archive.volume.remount()
    spoil(archive.backing / "f", 0, MIB)
    before = stored(archive)
    with fails(errno.EIO):
        read_at(archive.top / "f", 5 * BLOCK, 1)
    assert read_at(archive.top / "f", 2 * MIB, MIB) == data[2 * MIB:3 * MIB]
    assert stored(archive) == before


@in_a_mount
def test_stale_parity_brings_back_no_old_bytes(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    path = archive.top / "f"
    old_pages = (archive.backing / "f").read_bytes()
    with opened(path) as fd:
        os.pwrite(fd, b"an edit", MIB)
        os.fsync(fd)
        # Even if the disk drops the write, so that the file is again what the parity is for.
        with mtime_kept(archive.backing / "f"):
            write_at(archive.backing / "f", 0, old_pages)
        archive.volume.damage("f", 3 * MIB)
        before = stored(archive)
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        for offset in MIB, 3 * MIB:
            with fails(errno.EIO):
                os.pread(fd, 1, offset)
    archive.run("repair", path, rc=1)
    assert stored(archive) == before


@pytest.mark.parametrize("place", ["unmounted", "unmounted-encrypted"])
def test_foreign_or_forged_parity_changes_nothing(sandbox, rng, place):
    archive = protected(sandbox, place)
    archive.fill(random_files(rng, {"f": SIZE, "other": SIZE}))
    own, other = parity_file(archive, "f"), parity_file(archive, "other").read_bytes()
    archive.volume.damage("f", MIB)
    before, right = stored(archive), own.read_bytes()
    for parity in other, right[:PAGE] + other[PAGE:-PAGE] + right[-PAGE:], b"", rng.randbytes(MIB):
        own.write_bytes(parity)
        assert not archive.json("verify", archive.top, rc=1).lines["f"]["repairable"]
        archive.run("repair", archive.top, rc=1)
        assert stored(archive) == before


def test_an_edit_outside_the_mount_is_not_undone(sandbox, rng):
    archive, data = with_file(sandbox, rng, "mounted")
    write_at(archive.backing / "f", 5, b"edit")
    assert (archive.volume.remount().mnt / "f").read_bytes() == spliced(data, 5, b"edit")
    assert archive.json("repair", archive.top, rc=3).statuses == {"f": "changed"}
    assert parity_state(archive.top / "f") == "stale"


@pytest.mark.parametrize("place", ["unmounted", "unmounted-encrypted"])
def test_any_bad_sector_of_the_parity_leaves_the_rest_of_use(sandbox, rng, place):
    archive, _ = with_file(sandbox, rng, place)
    shape, before = geometry(5, SIZE, archive.volume.encrypted), stored(archive)
    parity = parity_file(archive, "f")
    last = shape.region_bytes // PAGE - 1
    for sector in *range(shape.check_pages + 3), last - 1, last:
        spoil(parity, sector * PAGE, PAGE)
        spoil(archive.backing / "f", 0, 4 * shape.stripes * PAGE)
        assert archive.json("repair", archive.top).statuses == {"f": "healed"}, sector
        assert stored(archive) == before
    # With every check lost, a block's digests still say where to look.
    spoil(parity, PAGE, shape.check_pages * PAGE)
    spoil(archive.backing / "f", MIB + 9999)
    archive.run("repair", archive.top)
    assert stored(archive) == before


@everywhere
def test_a_lost_table_and_damage_together_are_healed(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place, 8 * MIB)
    before = stored(archive)
    if archive.mounted:
        archive.volume.unmount()
    [table] = (archive.backing / ".sumfs").glob("*/*.table")
    table.unlink()
    zero(archive.backing / "f", MIB, 2 * BLOCK)
    if archive.mounted:
        assert (archive.volume.mount().mnt / "f").read_bytes() == data
    else:
        assert archive.json("verify", archive.top, rc=1).lines["f"]["repairable"]
        archive.run("repair", archive.top)
    assert stored(archive) == before
    archive.run("verify", archive.top)


@pytest.mark.parametrize("place, change", [*((place, -5000) for place in EVERYWHERE),
                                           ("mounted-encrypted", 5000)])
def test_a_file_gets_its_length_back(sandbox, rng, place, change):
    archive, _ = with_file(sandbox, rng, place)
    before, path = stored(archive), archive.backing / "f"
    with mtime_kept(path):
        os.truncate(path, path.stat().st_size + change)
    assert archive.json("repair", archive.top).statuses == {"f": "healed"}
    assert stored(archive) == before


@pytest.mark.parametrize("place", ["unmounted", "mounted"])
def test_a_file_that_has_grown_is_left_to_its_owner(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place, 12)
    copy, longer = sandbox.folder(), b"another version, a good deal longer"
    write_tree(copy, {"f": data})
    with mtime_kept(archive.backing / "f"):
        (archive.backing / "f").write_bytes(longer)
    if place == "mounted":
        with fails(errno.EIO):
            (archive.volume.remount().mnt / "f").read_bytes()
    assert not archive.json("verify", archive.top, rc=1).lines["f"]["repairable"]
    assert "it has grown" in archive.run("repair", archive.top, rc=1).stderr
    assert (archive.backing / "f").read_bytes() == longer
    archive.run("repair", archive.top, "--from", copy)
    assert (archive.backing / "f").read_bytes() == data


@pytest.mark.parametrize("cure", ["scan", "repair", "verify in a mount"])
def test_a_touched_file_is_unprotected_until_its_mtime_is_recorded(sandbox, rng, cure):
    archive, data = with_file(sandbox, rng, "unmounted")
    os.utime(archive.top / "f", (1, 1))
    assert archive.json("verify", archive.top, rc=3).statuses == {"f": "unprotected"}
    if cure == "verify in a mount":
        assert verdict(archive.volume.mount().mnt / "f") == "ok"
        archive.volume.unmount()
    else:
        archive.run(cure, archive.top)
    spoil(archive.top / "f", 5)
    assert archive.json("repair", archive.top).statuses == {"f": "healed"}
    assert archive.read("f") == data


@in_a_mount
@pytest.mark.parametrize("way", ["read", "digest"])
def test_a_healed_file_is_no_longer_listed_as_damaged(sandbox, rng, place, way):
    archive, data = with_file(sandbox, rng, place)
    volume = archive.volume
    spoil(volume.remount().backing / "f", MIB)
    assert verdict(volume.mnt / "f").startswith("corrupt") and volume.status()["damaged"]
    if way == "read":
        assert (volume.mnt / "f").read_bytes() == data
    else:
        assert attr(volume.mnt / "f", "md5") == digest("md5", data)
    assert volume.status()["damaged"] == []


@in_a_mount
def test_rot_in_holes_is_healed(sandbox, rng, place):
    archive = protected(sandbox, place, 1)
    volume = archive.volume.mount()
    path, size = volume.mnt / "f", 3 * GROUP
    write_at(path, 0, b"data")
    os.truncate(path, size)
    volume.remount()
    for offset in MIB, GROUP + MIB, size - 1:
        volume.damage("f", offset)
        assert read_at(path, offset, 1) == b"\0"
    assert verdict(volume.remount().mnt / "f") == "ok"
    volume.unmount()
    os.removexattr(archive.backing / "f", "user.sumfs.record")
    assert (volume.mount().mnt / "f").stat().st_size == size


@everywhere
@pytest.mark.parametrize("spread", ["one run", "a sector in each block"])
def test_parity_and_a_copy_heal_what_neither_can_alone(sandbox, rng, place, spread):
    archive, data = with_file(sandbox, rng, place)
    copy, before = sandbox.folder(), stored(archive)
    write_tree(copy, {"f": data})
    spoil(archive.backing / "f", MIB, MIB)
    if spread == "one run":
        spoil(copy / "f", MIB + 5 * BLOCK, RUN // 2)
    else:
        for index in range(14, 34):
            spoil(copy / "f", index * BLOCK + rng.randrange(BLOCK))
    archive.run("repair", archive.top, rc=1)
    damaged = stored(archive)
    assert archive.json("repair", archive.top, "--from", copy, "--dry-run",
                        rc=1).summary["would_repair"] == 1
    assert stored(archive) == damaged
    assert archive.json("repair", archive.top, "--from", copy).summary["repaired"] == 1
    assert stored(archive) == before
    archive.run("verify", archive.top)


@everywhere
def test_a_repair_from_a_copy_alone_ends_with_parity(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    copy = sandbox.folder()
    write_tree(copy, {"f": data})
    parity_file(archive, "f").unlink()
    spoil(archive.backing / "f", MIB, MIB)
    archive.run("repair", archive.top, "--from", copy)
    spoil(archive.backing / "f", MIB, RUN)
    archive.run("repair", archive.top)
    assert archive.read("f") == data


def spoil_on_btrfs(disk, stored_bytes, offset):
    """btrfs gives EIO for a sector that fails its own checksum, as a disk does for a bad one."""
    disk.unmount()
    image = disk.image.read_bytes()
    write_at(disk.image, image.index(stored_bytes[offset:offset + 64]), b"rot")
    disk.mount()


@pytest.mark.root
@everywhere
def test_sectors_that_give_eio_are_healed(sandbox, rng, place):
    disk = sandbox.disk("btrfs", 120 * MIB)
    archive, data = with_file(sandbox, rng, place, MIB + 999, disk=disk)
    before, path = stored(archive), archive.backing / "f"
    stored_bytes, parity = path.read_bytes(), parity_file(archive, "f").read_bytes()
    if archive.mounted:
        archive.volume.unmount()
    for offset in 5 * PAGE + 99, len(stored_bytes) - 99:
        spoil_on_btrfs(disk, stored_bytes, offset)
    spoil_on_btrfs(disk, parity, len(parity) // 2)
    with fails(errno.EIO):
        path.read_bytes()
    if archive.mounted:
        assert (archive.volume.mount().mnt / "f").read_bytes() == data
        archive.volume.unmount()
    else:
        found = archive.json("verify", archive.top, rc=1).lines["f"]
        assert (found["status"], found["repairable"]) == ("unreadable", True)
    archive.volume.run("repair", archive.backing)
    disk.unmount()
    disk.mount()
    assert stored(archive) == before
    archive.volume.run("verify", archive.backing)


@pytest.mark.root
def test_healing_works_on_mergerfs(sandbox, rng):
    branches, pool = [sandbox.folder(), sandbox.folder()], sandbox.folder()
    run("mergerfs", ":".join(map(str, branches)), pool)
    try:
        archive, data = with_file(sandbox, rng, "unmounted", backing=pool)
        before = stored(archive)
        spoil(pool / "f", MIB, RUN)
        assert archive.read("f") != data == (archive.volume.mount().mnt / "f").read_bytes()
        archive.volume.unmount()
        assert stored(archive) == before
        assert archive.json("scan", pool).summary["not_read"] == 1
    finally:
        run("umount", "-l", pool)


@pytest.mark.root
@pytest.mark.parametrize("owner", [None, USER])
def test_healing_keeps_modes_and_capabilities(sandbox, rng, owner):
    archive = protected(sandbox, "unmounted", owner=owner)
    volume, path = archive.volume, archive.backing / "f"
    capability = struct.pack("<5I", 0x02000000, 1 << 13, 0, 0, 0)
    volume.call(path.write_bytes, rng.randbytes(100 * KIB))
    archive.run("scan", archive.top)
    path.chmod(0o6555)
    before = stored(archive)
    spoil(path, 9)
    if owner is None:
        os.setxattr(path, "security.capability", capability)
    archive.run("repair", archive.top)
    assert stored(archive) == before
    assert owner or os.getxattr(path, "security.capability") == capability


@pytest.mark.root
def test_one_who_could_not_restore_mtime_does_not_rewrite(sandbox, rng):
    archive = protected(sandbox, "unmounted", owner=USER)
    volume, path, data = archive.volume, archive.backing / "f", rng.randbytes(100 * KIB)
    volume.call(path.write_bytes, data)
    archive.run("scan", archive.top)
    os.chown(path, 0, 0)
    path.chmod(0o666)
    spoil(path, 9)
    before = stored(archive)
    assert volume.mount().call((volume.mnt / "f").read_bytes) == data
    assert stored(archive) == before and "cannot be written back" in volume.log


@in_a_mount
def test_a_busy_file_ends_right_and_protected(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place, 2 * MIB)
    path, stop, seen = archive.top / "f", threading.Event(), set()

    def check():
        while not stop.is_set():
            seen.update([verdict(path), parity_state(path)])

    checker = threading.Thread(target=check)
    checker.start()
    try:
        for _ in range(150):
            offset, piece = rng.randrange(len(data) + 999), rng.randbytes(rng.randint(1, 99999))
            write_at(path, offset, piece)
            data = spliced(data, offset, piece)
    finally:
        stop.set()
        checker.join()
    assert seen <= {"ok", "unprotected", "stale", "current"}
    archive.volume.remount()
    spoil(archive.backing / "f", MIB, 2 * MIB * 45 // 1000)
    assert path.read_bytes() == data


@pytest.mark.parametrize("crashed_in", ["a write", "utime"])
def test_an_outside_edit_after_a_crash_is_not_undone(sandbox, rng, crashed_in):
    archive = protected(sandbox, "mounted", 1)
    volume, far = archive.volume.mount(), GROUP + MIB
    path = volume.mnt / "f"
    for offset in 0, far:
        write_at(path, offset, rng.randbytes(BLOCK))
    os.truncate(path, 2 * GROUP)
    volume.remount()
    write_at(path, 5, b"lost") if crashed_in == "a write" else os.utime(path, (1, 1))
    volume.kill()
    write_at(archive.backing / "f", far, b"an edit")
    os.utime(archive.backing / "f", (2, 2))
    volume.mount()
    if crashed_in == "a write":
        # This one makes the record vouch for the present mtime.
        write_at(path, 5, b"next")
        volume.remount()
        with fails(errno.EIO):
            read_at(path, far, 7)
        archive.run("accept", path)
    assert read_at(path, far, 7) == b"an edit"


def test_after_a_crash_repair_heals_and_lets_reads_heal_again(sandbox, rng):
    archive = protected(sandbox, "mounted", 1)
    volume, far, data = archive.volume.mount(), GROUP + MIB, rng.randbytes(BLOCK)
    path = volume.mnt / "f"
    write_at(path, far, data)
    os.truncate(path, 2 * GROUP)
    os.utime(path, (1, 1))
    write_at(volume.remount().mnt / "f", 5, b"lost")
    volume.kill()
    volume.damage("f", far)
    write_at(volume.mount().mnt / "f", 5, b"next")
    assert archive.json("repair", path).summary["healed"] == 1
    volume.remount().damage("f", far)
    assert read_at(path, far, BLOCK) == data


def test_much_data_in_a_hole_is_not_taken_for_rot(sandbox, rng):
    archive = protected(sandbox, "mounted")
    path, data = archive.volume.mount().mnt / "f", rng.randbytes(MIB)
    write_at(path, 8 * MIB - 1, b"\0")
    archive.volume.remount()
    spoil(archive.backing / "f", 7 * MIB)
    assert read_at(path, 7 * MIB, 1) == b"\0"
    with mtime_kept(archive.backing / "f"):
        write_at(archive.backing / "f", 0, data)
    with fails(errno.EIO):
        read_at(path, 0, 1)
    archive.run("repair", path, rc=1)
    assert read_at(archive.backing / "f", 0, MIB) == data


@pytest.mark.parametrize("place", ["unmounted", "unmounted-encrypted"])
def test_a_sparse_file_that_was_cut_gets_its_holes_back(sandbox, rng, place):
    archive = protected(sandbox, place)
    volume, path, size = archive.volume.mount(), archive.backing / "f", 1 << 40
    write_at(volume.mnt / "f", 0, rng.randbytes(3 * PAGE))
    os.truncate(volume.mnt / "f", size)
    head = read_at(volume.mnt / "f", 0, BLOCK)
    volume.unmount()
    with mtime_kept(path):
        os.truncate(path, PAGE)
    assert archive.json("repair", archive.top).statuses == {"f": "healed"}
    assert path.stat().st_blocks < 100
    assert read_at(volume.mount().mnt / "f", 0, BLOCK) == head
    assert (volume.mnt / "f").stat().st_size == size


@in_a_mount
def test_known_damage_is_healed_before_a_write_makes_the_parity_stale(sandbox, rng, place):
    archive, data = with_file(sandbox, rng, place)
    archive.volume.damage("f", MIB)
    assert verdict(archive.top / "f").startswith("corrupt")
    write_at(archive.volume.remount().mnt / "f", SIZE, b"more")
    assert verdict(archive.top / "f") == "ok"
    assert (archive.top / "f").read_bytes() == data + b"more"


def test_a_request_for_a_digest_cuts_nothing_off(sandbox, rng):
    archive, data = with_file(sandbox, rng, "mounted")
    with mtime_kept(archive.volume.remount().backing / "f"):
        write_at(archive.backing / "f", SIZE, b"more")
    with fails(errno.EIO):
        attr(archive.top / "f", "md5")
    assert (archive.backing / "f").read_bytes() == data + b"more"


def test_a_newer_ciphertext_copied_over_a_file_is_not_undone_by_a_read(sandbox, rng):
    archive, data = with_file(sandbox, rng, "mounted-encrypted")
    volume, twin = archive.volume, sandbox.folder() / "twin"
    volume.unmount()
    run("cp", "-a", archive.backing, twin)
    other = sandbox.volume("encrypted", backing=twin).mount()
    write_at(other.mnt / "f", MIB, b"newer")
    other.unmount()
    write_at(archive.backing / "f", 0, (twin / "f").read_bytes())
    with fails(errno.EIO):
        read_at(volume.mount().mnt / "f", MIB, 5)
    archive.run("accept", volume.mnt / "f")
    assert (volume.mnt / "f").read_bytes() == spliced(data, MIB, b"newer")
    # Other damage is healed whatever the mtime.
    volume.unmount()
    write_at(archive.backing / "f", PAGE, bytes(PAGE + 99))
    assert (volume.mount().mnt / "f").read_bytes() == spliced(data, MIB, b"newer")


def test_borrowed_parity_never_fills_a_setuid_file(sandbox, rng):
    archive = protected(sandbox, "unmounted")
    contents = archive.fill(random_files(rng, {"mine": 3000, "program": 3000}))
    program = archive.top / "program"
    run("cp", "--attributes-only", "--preserve=xattr,timestamps", archive.top / "mine", program)
    program.chmod(0o4755)
    for command in "scan", "repair":
        archive.run(command, archive.top, rc=1)
    with fails(errno.EIO):
        (archive.volume.mount().mnt / "program").read_bytes()
    assert program.read_bytes() == contents["program"]


@pytest.mark.root
def test_only_the_owner_repairs_and_the_owner_pays_for_the_parity(sandbox, rng):
    archive = protected(sandbox, "mounted")
    path = archive.volume.mount("allow_other").mnt / "f"
    path.write_bytes(rng.randbytes(MIB))
    archive.volume.remount().damage("f", 5)
    before = stored(archive)
    assert "only its owner" in archive.run("repair", path, user=USER, rc=1).stderr
    assert stored(archive) == before
    os.chown(path, USER, USER)
    archive.run("repair", path, user=USER)
    assert parity_file(archive, "f").stat().st_uid == USER


def test_an_outside_edit_during_a_healing_is_kept(sandbox, rng):
    archive = protected(sandbox, "mounted-fake-gpu")
    data = archive.fill({"f": rng.randbytes(SIZE)})["f"]
    archive.volume.unmount()
    archive.volume.mount(env={"SUMFS_FAKE_HANG_AT": "1", "SUMFS_FAKE_HANG_MS": "1000"})
    archive.volume.damage("f", 5)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        reading = pool.submit(read_at, archive.top / "f", 0, 1)
        wait_until(lambda: archive.volume.status()["queue_depth"], "the GPU is rebuilding")
        write_at(archive.backing / "f", 3 * MIB, b"an edit")
        edited = stored(archive)
        assert reading.result() == data[:1]
    assert stored(archive) == edited


def test_a_scan_that_renews_one_group_does_not_pass_over_damage_in_another(sandbox, rng):
    archive = protected(sandbox, "mounted", 1)
    path = archive.volume.mount().mnt / "f"
    for offset in 0, 2 * GROUP:
        write_at(path, offset, rng.randbytes(BLOCK))
    archive.run("scan", path)
    archive.volume.damage("f", 5)
    spoil(parity_file(archive, "f"), parity_file(archive, "f").stat().st_size - 1)
    assert archive.json("scan", path, rc=1).statuses == {"f": "corrupt"}
