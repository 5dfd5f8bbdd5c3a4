"""Lists of the newer algorithms, to and from other programs, and what else a manifest can print."""

import base64
import json

import pytest

from archive import (EVERYWHERE, Archive, archive_fixture, places, random_files,  # noqa: F401
                     write_tree)
from checksums import FORMAT_2_ALGORITHMS, checksum, etag
from harness import BLOCK, flip, refused
from host import MIB, run

SIZES = {"empty": 0, "small": 1025, "sub/back\\slash\nand line": 3 * BLOCK + 17}


def base64_of(algorithm, data):
    return base64.b64encode(bytes.fromhex(checksum(algorithm, data))).decode()


@pytest.fixture
def tree(sandbox, rng):
    write_tree(top := sandbox.folder(), random_files(rng, {"one": 100, "two": 2 * BLOCK}))
    return top


@places("unmounted", "mounted")
@pytest.mark.parametrize("algorithm, program", [("blake3", "b3sum"), ("sha512", "sha512sum")])
def test_lists_are_those_of_the_algorithms_own_program(archive, sandbox, rng, algorithm, program):
    contents = archive.fill(random_files(rng, SIZES))
    theirs = run(program, *contents, cwd=archive.top).stdout
    assert archive.run("manifest", archive.top, "--hash", algorithm).stdout == theirs
    (listed := sandbox.folder() / "list").write_text(theirs)
    run(program, "-c", listed, cwd=archive.top)
    check = "verify", archive.top, "--manifest", listed, "--hash", algorithm
    assert archive.json(*check).summary["ok"] == 3
    archive.volume.damage("small", 0)
    assert archive.json(*check, rc=1).statuses == {"small": "corrupt"}


@pytest.mark.parametrize("name, algorithm", [
    ("B3SUMS", "blake3"), ("disk.b3", "blake3"), ("all.b3sum.txt", "blake3"),
    ("blake3-2024.txt", "blake3"), ("shelf-b3.txt", "sha256"), ("b3.sha256", "sha256"),
    ("list", "sha256"), ("list", "sha512"), ("CRC32CSUMS", "crc32c"), ("x.crc64nvme", "crc64nvme")])
def test_the_name_of_a_list_tells_its_algorithm(sandbox, tree, name, algorithm):
    (listed := sandbox.folder() / name).write_text("".join(
        f"{checksum(algorithm, path.read_bytes())}  {path.name}\n" for path in tree.iterdir()))
    assert "2 ok" in sandbox.sumfs("verify", tree, "--manifest", listed).stdout


@pytest.mark.parametrize("algorithm", FORMAT_2_ALGORITHMS)
def test_a_sidecar_with_only_a_digest(sandbox, tree, algorithm):
    listed = tree / f"two.{algorithm}"
    listed.write_text(checksum(algorithm, (tree / "two").read_bytes()))
    assert "1 ok" in sandbox.sumfs("verify", "--manifest", listed).stdout


def test_the_name_outranks_what_a_scan_is_asked_to_record(sandbox, tree):
    (listed := sandbox.folder() / "SHA256SUMS").write_text(run("sha256sum", "one", cwd=tree).stdout)
    assert "2 ok" in sandbox.sumfs("scan", tree, "--manifest", listed, "--hash", "blake3").stdout


@pytest.mark.parametrize("name, program, cause", [
    ("B2SUMS", ["b2sum"], "BLAKE2"), ("list", ["rhash", "--crc32c"], "--hash crc32c")])
def test_what_would_be_a_guess_is_refused(sandbox, tree, name, program, cause):
    (listed := sandbox.folder() / name).write_text(run(*program, "one", cwd=tree).stdout)
    assert cause in sandbox.sumfs("verify", tree, "--manifest", listed, rc=2).stderr


def test_several_algorithms_give_tagged_lines_that_others_read(sandbox, tree):
    lines = sandbox.sumfs("manifest", tree, "--hash", "crc32c:sha512:md5").stdout
    assert lines == run("sh", "-c", 'for f in one two; do md5sum --tag $f; sha512sum --tag $f;'
                                    'rhash --bsd --crc32c $f; done', cwd=tree).stdout
    (listed := sandbox.folder() / "list").write_text(lines)
    run("rhash", "-c", listed, cwd=tree)


@pytest.mark.parametrize("algorithms", [*FORMAT_2_ALGORITHMS, ":".join(FORMAT_2_ALGORITHMS)])
@pytest.mark.parametrize("form", [[], ["--base64"]])
def test_we_read_what_we_print(sandbox, tree, algorithms, form):
    lines = sandbox.sumfs("manifest", tree, "--hash", algorithms, *form).stdout
    for algorithm in algorithms.split(":"):
        assert (base64_of if form else checksum)(algorithm, (tree / "two").read_bytes()) in lines
    (listed := sandbox.folder() / "list").write_text(lines)
    check = "verify", tree, "--manifest", listed, "--hash", algorithms, "--strict"
    assert "2 ok" in sandbox.sumfs(*check).stdout
    flip(tree / "two", BLOCK)
    assert sandbox.sumfs(*check, rc=1).stdout.startswith("corrupt two\n")


@places(*EVERYWHERE)
def test_etags_sizes_and_single_files(archive, rng):
    contents = archive.fill(random_files(rng, {"large": 17 * MIB, "small": 10}))
    assert archive.run("manifest", archive.top, "--hash", "etag").stdout == "".join(
        f"{etag(data)}  {name}\n" for name, data in contents.items())
    path, data = archive.top / "large", contents["large"]
    assert archive.json("manifest", path, "--hash", "crc32c:etag:5M", "--base64").lines == {
        "large": {"path": str(path), "status": "ok", "ranges": [], "size": len(data),
                  "crc32c": base64_of("crc32c", data), "etag": etag(data, 5 * MIB)}}

    archive.volume.damage("large", 9 * MIB)
    if archive.mounted:
        archive.volume.remount()
    done = archive.run("manifest", path, archive.top / "small", "--hash", "etag", rc=1)
    assert done.stdout == f"{etag(contents['small'])}  {archive.top}/small\n"
    assert "large is corrupt; it is left out" in done.stderr


def test_files_outside_any_volume_are_listed_as_they_are_named(sandbox, tree):
    assert sandbox.sumfs("manifest", "./two", "one", cwd=tree).stdout == run(
        "sha1sum", "./two", "one", cwd=tree).stdout
    line = sandbox.sumfs("manifest", "one", "--json", cwd=tree).stdout.splitlines()[0]
    assert json.loads(line)["size"] == 100


@pytest.mark.parametrize("command, value", [
    ("manifest", "etag:0"), ("manifest", "etag:"), ("manifest", "etag:md5"),
    ("manifest", "md5etag"), ("manifest", ":etag"), ("manifest", "crc32"), ("scan", "etag")])
def test_a_bad_hash_option_is_refused(sandbox, tree, command, value):
    refused(sandbox.sumfs(command, tree, "--hash", value, rc=2), "--hash", value)


@pytest.mark.parametrize("program, options", [("sha256sum", ["--hash", "blake3"]), ("b2sum", [])])
def test_a_short_list_of_another_algorithm_gets_a_hint(sandbox, tree, program, options):
    (listed := sandbox.folder() / "list").write_text(run(program, "one", cwd=tree).stdout)
    done = sandbox.sumfs("scan", tree, "--manifest", listed, *options, rc=1)
    assert "does not name its algorithm" in done.stderr and program in done.stderr


@pytest.mark.parametrize("algorithm", FORMAT_2_ALGORITHMS)
def test_a_volume_changes_its_algorithm_and_reads_its_own_list(sandbox, tree, algorithm):
    sandbox.sumfs("scan", tree)
    sandbox.sumfs("config", tree, f"hash={algorithm}")
    summary = json.loads(sandbox.sumfs("scan", tree, "--json").stdout)["summary"]
    assert (summary["not_read"], summary["bytes_read"]) == (0, 100 + 2 * BLOCK)
    (listed := sandbox.folder() / "list").write_text(sandbox.sumfs("manifest", tree).stdout)
    assert checksum(algorithm, (tree / "two").read_bytes()) in listed.read_text()
    assert "2 ok" in sandbox.sumfs("verify", tree, "--manifest", listed).stdout


def test_a_line_with_an_etag_is_named_for_what_it_is(sandbox, tree):
    listed = sandbox.folder() / "list"
    listed.write_text(sandbox.sumfs("manifest", tree, "--hash", "etag:64K").stdout)
    assert "line 2: the ETag" in sandbox.sumfs("verify", tree, "--manifest", listed, rc=3).stderr
