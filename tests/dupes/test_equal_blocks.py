"""--blocks counts the same whoever sorts, and however little memory there is."""

import os

import pytest

from archive import BACKENDS, EVERYWHERE, Archive, archive_fixture, places, write_tree  # noqa: F401
from duplicates import dupes, equal_blocks
from harness import BLOCK
from host import GIB, KIB

SMALL = 4 * KIB


def mosaic(rng, size, files=8, blocks=40):
    """One block is very common, some are zeros, and files end in short ones."""
    pool = [rng.randbytes(size) for _ in range(files * blocks // 2)]
    pool += [pool[0]] * (len(pool) // 2) + [bytes(size)] * 10
    return {f"f{i}": b"".join(rng.choices(pool, k=rng.randrange(blocks)))
            + rng.choice([b"", b"tail", rng.randbytes(5)]) for i in range(files)}


def check(volume, top, contents, size, *args, **options):
    lines, summary, stderr = dupes(volume, top, "--blocks", *args, **options)
    total, shared = equal_blocks(contents, size)
    assert summary["duplicate_bytes"] == total > 0
    assert [(line["path"], line["shared_bytes"]) for line in lines] == [
        (f"{top}/{name}", count) for name, count in sorted(
            shared.items(), key=lambda item: (-item[1], item[0]))]
    return summary, stderr


@places(*EVERYWHERE, *BACKENDS)
def test_blocks_are_compared_unread(archive, rng):
    contents = archive.fill(mosaic(rng, BLOCK))
    summary, _ = check(archive.volume, archive.top, contents, BLOCK)
    assert summary["bytes_read"] == 0
    assert (summary["gpu_sorted"] > 0) == (archive.volume.config.backend == "cuda")


@pytest.mark.configs("auto", "fake-gpu", "cuda")
@pytest.mark.parametrize("memory", ["1K", "2K", "20K", "1G"])
def test_a_set_that_is_larger_than_the_memory_is_done_in_parts(sandbox, config, rng, memory):
    volume = sandbox.volume(config).mount("block_size=4K")
    write_tree(volume.mnt, contents := mosaic(rng, SMALL, files=3, blocks=1500))
    check(volume, volume.mnt, contents, SMALL, "--memory", memory)


@places("unmounted", "mounted")
def test_files_without_a_record_are_read_and_holes_are_not(archive, rng):
    contents = archive.adopt(mosaic(rng, BLOCK))
    os.truncate(archive.backing / "f0", len(contents["f0"]) // BLOCK * BLOCK)
    contents["f0"] = (archive.backing / "f0").read_bytes()
    os.truncate(archive.backing / "f0", 1024 * GIB)
    summary, _ = check(archive.volume, archive.top, contents, BLOCK)
    assert 0 < summary["bytes_read"] < GIB // 16


@pytest.mark.parametrize("env, cause", [
    ({"SUMFS_FAKE_SORT_ROOM": "7"}, None), ({"SUMFS_FAKE_SORT_FAULT": "1"}, "cannot sort"),
    ({"SUMFS_FAKE_SORT_FAULT": "2"}, "wrong answer"),
    ({"SUMFS_FAKE_SORT_FAULT": "3"}, "wrong answer"),
    pytest.param({"SUMFS_FAKE_SORT_FAULT": "4"}, "more than 10 s", marks=pytest.mark.long)])
@places("unmounted-fake-gpu")
def test_a_small_or_faulty_card_changes_no_answer(archive, rng, env, cause):
    summary, stderr = check(archive.volume, archive.top, archive.fill(mosaic(rng, BLOCK)), BLOCK,
                            env=env)
    assert (summary["gpu_sorted"] == 0 and cause in stderr) if cause else summary["gpu_sorted"]
