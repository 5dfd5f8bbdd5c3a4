"""Checksum lists from other tools and systems give the result of the clean list, or are refused."""

import subprocess
import textwrap
import zlib

import pytest

from archive import archive_fixture, is_recorded, listing, write_tree  # noqa: F401
from harness import digest, flip
from host import sh, spawn

ROTTEN = "sub/a name that is long enough to be wrapped, and wrapped again"
FILES = {"file one": b"one", "one": b"1", "caf\u00e9 \U0001f600": b"two", ROTTEN: b"three"}


def hashes(algorithm="sha256"):
    return [(name, digest(algorithm, data)) for name, data in FILES.items()]


def certutil(algorithm, old):
    return "".join(f"{algorithm.upper()} hash of {'file ' * old}{name}:\r\n"
                   f"{bytes.fromhex(value).hex(' ') if old else value}\r\n"
                   "CertUtil: -hashfile command completed successfully.\r\n"
                   for name, value in hashes(algorithm))


def table(show=lambda name: name.ljust(80)):
    rows = [("Algorithm", "Hash", "Path"), ("---------", "----", "----"),
            *(("SHA256", value.upper(), show(name)) for name, value in hashes())]
    return "\r\n" + "".join(f"{a:16}{b:71}{c}\r\n" for a, b, c in rows) + "\r\n\r\n"


def format_list():
    def wrapped(label, value):
        parts = textwrap.wrap(value, 28, drop_whitespace=False)
        return f"{label:10}: " + ("\r\n" + " " * 12).join(parts) + "\r\n"

    return "".join("\r\n" + wrapped("Algorithm", "SHA256") + wrapped("Hash", value.upper()) +
                   wrapped("Path", name) for name, value in hashes())


def export_csv():
    return '#TYPE Microsoft.Powershell.Utility.FileHash\r\n"Algorithm","Hash","Path"\r\n' + \
        "".join(f'"SHA256","{value.upper()}","{name}"\r\n' for name, value in hashes())


def save(sandbox, content, name="list"):
    path = sandbox.folder() / name
    path.write_bytes(content)
    return path


def check_finds_rot(archive, arguments, count, rotten, **options):
    """The list is right for `count` files, and both commands find the one that then rots."""
    summary = archive.json("verify", "--strict", *arguments, **options).summary
    assert (summary["ok"], summary["files"]) == (count, count)
    flip(archive.top / rotten, 0)
    outcome = archive.json("verify", "--strict", *arguments, rc=1, **options)
    assert outcome.statuses == {rotten: "corrupt"}
    manifest = options.get("cwd", archive.top) / arguments[-1]
    assert archive.json("scan", archive.top, "--manifest", manifest, rc=1).statuses[rotten] \
        == "corrupt"


SAVED = {
    "CR CR LF": listing(FILES).replace("\n", "\r\r\n"),
    "Ctrl-Z": listing(FILES).replace("\n", "\r\n") + "\x1a",
    "old certutil": certutil("md5", old=True),
    "certutil": certutil("sha256", old=False),
    "table": table(),
    "Format-List": format_list(),
    "Export-Csv": export_csv(),
    "joined": table() + certutil("sha1", old=True) + "\ufeff" + export_csv() + listing(FILES),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("form", SAVED)
def test_lists_saved_on_windows(archive, sandbox, form, encoding):
    archive.adopt(FILES)
    path = save(sandbox, ("\ufeff" * (encoding != "utf-8") + SAVED[form]).encode(encoding))
    check_finds_rot(archive, [archive.top, "--manifest", path], len(FILES), ROTTEN)


@pytest.mark.parametrize("tool", ["md5sum -z *", "sha256sum -z --tag *", "sha1sum -zb *",
                                  "md5deep -0 -l *", "hashdeep -0 -r -l ."])
def test_entries_ended_by_nul(archive, sandbox, tool):
    files = archive.adopt({name: name.encode() for name in ["a\nb", "back\\n", "end\n", "r\r"]})
    path = save(sandbox, sh(tool, archive.top, text=False).stdout)
    check_finds_rot(archive, [archive.top, "--manifest", path], len(files), "a\nb")


@pytest.mark.parametrize("ellipsis", ["...", "\u2026"])
def test_a_path_cut_short_is_never_guessed(archive, ellipsis):
    archive.adopt(FILES)
    manifest = table(lambda name: name[:20] + ellipsis if name == ROTTEN else name)
    outcome = archive.json("verify", "--manifest", "-", "--strict", input=manifest, cwd=archive.top,
                           rc=2)
    assert "line 7: PowerShell cut the path short" in outcome.stderr
    assert [outcome.summary[key] for key in ("files", "ok", "bad_lines")] == [3, 3, 1]


@pytest.mark.parametrize("suffix, script", [
    ("sha256", "sha256sum f.iso | cut -c-64"), ("SHA1", "sha1sum f.iso | head -c40"),
    ("md5sum", "md5deep -q f.iso"), ("sha256sum", "sha256sum <f.iso"),
    ("sha256.txt", "openssl dgst -sha256 -c <f.iso"),
    ("hash", "md5sum f.iso | cut -c-32 | iconv -t UTF-16"),
])
def test_a_digest_alone_checks_the_file_beside_it(archive, suffix, script):
    archive.adopt({"sub/f.iso": b"image", "f.iso": b"another"})
    sh(f"{script} >f.iso.{suffix}", archive.top / "sub")
    check_finds_rot(archive, ["--manifest", f"sub/f.iso.{suffix}"], 1, "sub/f.iso", cwd=archive.top)


def test_a_digest_from_elsewhere_checks_the_file_in_the_directory(archive, sandbox):
    archive.adopt({"f.iso": b"image"})
    path = save(sandbox, digest("sha256", b"image").encode(), "f.iso.sha256")
    path.with_name("f.iso").write_bytes(b"another")
    check_finds_rot(archive, [archive.top, "--manifest", path], 1, "f.iso")


@pytest.mark.parametrize("name", ["-", "SHA256SUMS", ".sha256", "f.sha384"])
def test_a_digest_alone_needs_a_name(archive, name):
    value = digest("sha256", b"f")
    archive.adopt({"f": b"f", name: value.encode()})
    done = archive.run("verify", "--manifest", name, input=value, cwd=archive.top, rc=2)
    assert "only a digest, and no file name" in done.stderr


def make_bag(top, lines, version="1.0", name="manifest-md5.txt"):
    declaration = f"BagIt-Version: {version}\nTag-File-Character-Encoding: UTF-8\n"
    write_tree(top, {"bagit.txt": declaration.encode(), name: lines.encode()})
    return top / name


@pytest.mark.parametrize("separator, ending", [(" ", "\n"), ("\t", "\r"), (" \t  ", "\r\n")])
def test_a_bag(archive, separator, ending):
    spellings = {"a\r\nb": "a%0d%0Ab", "5%": "5%25", "5%25": "5%2525", "%20": "%20", "\\n": "\\n"}
    archive.adopt({f"bag/data/{name}": name.encode() for name in spellings})
    make_bag(archive.top / "bag", "".join(
        f"{digest('md5', name.encode())}{separator}data/{spelling}{ending}"
        for name, spelling in spellings.items()))
    check_finds_rot(archive, ["--manifest", "bag/manifest-md5.txt"], 5, "bag/data/5%",
                    cwd=archive.top)


def test_a_tag_manifest(archive):
    archive.adopt({"bag/*notes": b"starred", "bag/notes": b"plain"})
    make_bag(archive.top / "bag", f"{digest('sha1', b'starred')} *notes\n",
             name="tagmanifest-sha1.txt")
    check_finds_rot(archive, ["--manifest", "bag/tagmanifest-sha1.txt"], 1, "bag/*notes",
                    cwd=archive.top)


def test_a_bag_checks_its_payload_or_a_copy(archive, sandbox):
    original = sandbox.folder()
    for top in original, archive.top:
        write_tree(top, {"data/f": b"f"})
        make_bag(top, listing({"data/f": b"f"}, "md5"))
    flip(archive.top / "data/f", 0)
    arguments = ("verify", "--manifest", original / "manifest-md5.txt")
    assert archive.json(*arguments, original / "data").summary["ok"] == 1
    assert archive.json(*arguments, archive.top, rc=1).statuses["data/f"] == "corrupt"
    outcome = archive.json(*arguments, cwd=archive.top, rc=1)
    assert outcome.statuses == {"data/f": "corrupt"} and "working directory" in outcome.stderr


def test_an_old_bag_made_with_md5sum(archive):
    archive.adopt({"data/5%25": b"a", "data/b": b"b", "data/c\\d": b"c"})
    lines = sh("md5sum data/5*; md5sum -b data/[bc]*", archive.top).stdout
    outcome = archive.json("verify", "--strict", "--manifest", make_bag(archive.top, lines, "0.97"))
    assert outcome.summary["ok"] == 3 and outcome.stderr.count("strict BagIt check") == 1


def test_only_a_bag_has_percent_escapes(archive):
    files = archive.adopt({"a%25": b"a", "a%": b"b"})
    archive.adopt({"sub/manifest-sha1.txt": listing(files).encode()})
    check_finds_rot(archive, ["--manifest", "sub/manifest-sha1.txt"], 2, "a%25", cwd=archive.top)


def test_a_bag_of_another_algorithm_is_refused(archive):
    archive.adopt({"data/f": b"f"})
    path = make_bag(archive.top, f"{'0' * 64} data/f\n", name="manifest-sha3256.txt")
    assert "unsupported algorithm sha3256" in archive.run("verify", "--manifest", path, rc=2).stderr


@pytest.mark.parametrize("name, ending", [("Icon\r", "\r\n"), ("f offset 0-0", "\n"), ("-", "\n")])
def test_a_file_that_exists_as_it_is_listed_wins(archive, name, ending):
    archive.adopt({name: b"x", "f": b"other",
                   "f.sha1": f"{digest('sha1', b'x')}  {name}{ending}".encode()})
    check_finds_rot(archive, ["--manifest", "f.sha1"], 1, name, cwd=archive.top)


SFV = "; made by a tool\r\n" + "".join(f"{name} {zlib.crc32(data):08X}\r\n"
                                       for name, data in FILES.items())


@pytest.mark.parametrize("command", ["verify", "scan"])
@pytest.mark.parametrize("script, cause", [
    ("hashdeep -p 2 -r -l .", "hashdeep -p"), ("hashdeep -p 1m -r .", "hashdeep -p"),
    ("md5deep -p 2 -r -l .", "md5deep -p"), ("sha1sum one; sha1deep -p 2 -l sub/*", "piecewise"),
    (f"echo '{SFV}'", "SFV"),
    ("sha1sum one | iconv -t UTF-16BE", "UTF-16 without a byte order mark"),
    ("sha1sum one | iconv -t UTF-16; echo", "line 2: the text is not valid UTF-16"),
], ids=["hashdeep", "one piece", "md5deep", "joined", "sfv", "unmarked", "odd"])
def test_a_list_is_refused_whole(archive, sandbox, command, script, cause):
    archive.adopt(FILES)
    path = save(sandbox, sh(script, archive.top, text=False).stdout)
    done = archive.run(command, archive.top, "--manifest", path, rc=2)
    assert cause in done.stderr and len(done.stderr.splitlines()) == 1 and not done.stdout
    assert not any(is_recorded(archive.top / name) for name in FILES)


@pytest.mark.parametrize("script", [
    r"printf '\377\376'; tr '\0' a </dev/zero", r"tr '\0' '\r' </dev/zero",
    "echo 'Path : a'; yes '       more'",
], ids=["UTF-16", "CR", "wrapped"])
def test_an_endless_line_is_refused(archive, script):
    with spawn("bash", "-c", script, stdout=subprocess.PIPE) as writer:
        done = archive.run("verify", "--manifest", "-", stdin=writer.stdout, rc=2, timeout=20)
    assert "longer than 64 KiB" in done.stderr
