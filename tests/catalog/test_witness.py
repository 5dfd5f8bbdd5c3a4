"""The catalogue stands in for a record that is lost."""

import pytest

from archive import PLAIN, archive_fixture, places, random_files  # noqa: F401
from catalog import database, health, scrub
from harness import flip, strip_attributes
from host import MIB, run
from trials import SMALL_BLOCKS, reader_of, write_at

LARGE = "sub/deep/large"


@places(*PLAIN)
@pytest.mark.parametrize("command", ["scrub", "scan", "verify"])
def test_rot_is_found_in_a_file_that_lost_its_record(archive, rng, command):
    archive.fill(random_files(rng))
    if archive.mounted:
        archive.volume.unmount()
    for name in LARGE, "small":
        strip_attributes(archive.backing / name)
    flip(archive.backing / LARGE, 7)
    if archive.mounted:
        archive.volume.mount()
    outcome = archive.json(command, archive.top, rc=1)
    assert outcome.statuses[LARGE] == "corrupt" and "catalogue" in outcome.stderr
    assert archive.json("scan", archive.top, "--changed", rc=1).statuses == {LARGE: "corrupt"}

    flip(archive.backing / LARGE, 7)
    assert scrub(archive).lines == {}
    assert health(archive)["damaged"] == []
    assert archive.json("verify", archive.top).summary["ok"] == 4


@places(*PLAIN)
def test_rot_is_found_in_a_file_whose_partial_record_lost_its_table(archive, rng):
    volume, path = archive.volume, archive.backing / "file"
    archive.fill({"file": rng.randbytes(5 * MIB)})
    if archive.mounted:
        volume.unmount()
    strip_attributes(path)
    flip(path, 4 * MIB)
    volume.run("scrub", archive.backing, rc=1)
    write_at(volume.mount(SMALL_BLOCKS).mnt / "file", 0, rng.randbytes(MIB))
    volume.unmount()
    assert reader_of(volume).record("file").partial
    reader_of(volume).table_path("file").unlink()
    if archive.mounted:
        volume.mount()
    assert archive.json("verify", archive.top, rc=1).statuses == {"file": "corrupt"}


@pytest.mark.parametrize("operands", ["root", "folders", "files"])
def test_each_thread_of_verify_gets_its_own_file_s_row(archive, rng, operands):
    names = list(archive.fill({f"{n % 3}/{n}": rng.randbytes(100) for n in range(300)}))
    rotten = rng.sample(names, 100)
    for name in names:
        strip_attributes(archive.top / name)
    for name in rotten:
        flip(archive.top / name, 7)
    named = {"root": [""], "folders": ["0", "1", "2"], "files": names}[operands]
    paths = [archive.top / name for name in named]
    assert archive.json("verify", *paths, rc=1).statuses == {
        name: "corrupt" if name in rotten else "new" for name in names}


def test_verify_reads_no_rows_of_files_that_have_records(archive, sandbox):
    def reads():
        run("strace", "-fo", trace, "-P", database(archive), "-etrace=pread64",
            archive.volume.program, "verify", archive.top, env={"ASAN_OPTIONS": "detect_leaks=0"})
        return trace.read_text().count("pread64(")

    trace = sandbox.top / "trace"
    archive.fill({"first": b"1"})
    for_one = reads()
    archive.fill({str(n): b"1" for n in range(500)})
    assert reads() == for_one > 0
