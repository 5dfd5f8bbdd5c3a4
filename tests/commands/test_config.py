"""sumfs config, .sumfs/config, and who takes their defaults from them."""

import concurrent.futures
import json
import os

import pytest

from harness import attr, digest, holds
from host import GIB, KIB, OTHER_USER, REPO, USER, force_unmount, is_mounted, mounts, run
from trials import plain_and_encrypted, quick_volume

DEFAULTS = "hash=sha1\nblock_size=64K\nparity=0%\n"
CHOSEN = "hash=sha256:md5\nblock_size=8K\nparity=0%\n"


def config_file(root):
    return root / ".sumfs/config"


def with_config(root, content):
    (root / ".sumfs").mkdir(exist_ok=True)
    config_file(root).write_bytes(content)
    return root


def settings_of(mounted):
    status = mounted.status()
    return status["hash"], status["block_size"]


def identity(path):
    st = path.lstat()
    return st.st_ino, st.st_mtime_ns, st.st_ctime_ns


def test_printing_makes_nothing(sandbox):
    folder = sandbox.folder()
    done = sandbox.sumfs("config", folder)
    assert done.stdout == DEFAULTS and "in no sumfs volume" in done.stderr
    assert json.loads(sandbox.sumfs("config", folder, "--json").stdout) == \
        {"hash": ["sha1"], "block_size": 64 * KIB, "parity": 0}
    assert os.listdir(folder) == []


def test_setting_makes_a_root_once_and_the_output_can_be_fed_back(sandbox):
    first, second = sandbox.folder(), sandbox.folder()
    (first / "sub").mkdir()
    (first / "sub/file").touch()
    assert "in no sumfs volume" in sandbox.sumfs("config", first / "sub/file", "hash=md5",
                                                 rc=2).stderr
    done = sandbox.sumfs("config", first, "hash=sha256:md5:sha256")
    assert (done.stdout, done.stderr) == ("", f"sumfs: made {first} the root of a new volume\n")
    assert sandbox.sumfs("config", first / "sub/file", "block_size=8192").stderr == ""
    assert os.listdir(first / "sub") == ["file"]
    printed = sandbox.sumfs("config", first / "sub").stdout
    assert printed == CHOSEN
    assert json.loads(sandbox.sumfs("config", "--json", second, *printed.split()).stdout) == \
        {"hash": ["sha256", "md5"], "block_size": 8 * KIB, "parity": 0}
    sandbox.sumfs("forget", second)
    assert os.listdir(second) == []


@pytest.mark.parametrize("word, cause", [
    ("hash=xxh3", "expected sha1, "), ("hash=", "expected sha1, "), ("hash=md5:", "expected sha1"),
    ("block_size=48K", "power of two"), ("block_size=2M", "power of two"),
    (f"block_size={2**54 + 4}K", "power of two"), ("parity=51%", "0% to 50%"),
    ("parity=2.5%", "whole percentage"), ("parity=-1", "0% to 50%"), ("parity=5%%", "0% to 50%"),
    ("parity", "expected KEY=VALUE"), ("colour=red", "unknown setting 'colour'"),
    ("features=x", "unknown setting 'features'"),
])
def test_one_bad_assignment_stops_them_all(sandbox, word, cause):
    folder = sandbox.folder()
    error = sandbox.sumfs("config", folder, "hash=md5", word, rc=2).stderr
    assert cause in error and error.count("\n") == 1
    assert os.listdir(folder) == []


def test_parity_is_stored(sandbox):
    folder = sandbox.folder()
    sandbox.sumfs("config", folder, "parity=5")
    assert "parity=5%\n" in sandbox.sumfs("config", folder).stdout
    assert sandbox.sumfs("config", folder, "parity=0").stderr == ""


@plain_and_encrypted
def test_mounts_take_the_settings_and_options_override_them(sandbox, config, rng):
    volume = quick_volume(sandbox, config)
    sandbox.sumfs("config", volume.backing, *CHOSEN.split())
    before = identity(config_file(volume.backing))
    assert settings_of(volume.mount()) == (["md5", "sha256"], 8 * KIB)
    data = rng.randbytes(20 * KIB)
    (volume.mnt / "file").write_bytes(data)
    assert attr(volume.mnt / "file", "sumfs.block_size") == "8192"
    holds(volume.mnt / "file", data)
    assert ((volume.backing / "file").read_bytes() != data) == volume.encrypted
    assert settings_of(volume.remount("hash=sha1")) == (["sha1"], 8 * KIB)
    assert settings_of(volume.remount("block_size=1M")) == (["md5", "sha256"], 1024 * KIB)
    assert sandbox.sumfs("config", volume.mnt).stdout == CHOSEN
    volume.unmount()
    for command in "scan", "verify", "manifest":
        volume.run(command, volume.backing)
    assert identity(config_file(volume.backing)) == before


@plain_and_encrypted
@pytest.mark.parametrize("over_itself", [False, True])
def test_setting_through_a_mount_counts_from_the_next(sandbox, config, over_itself):
    volume = quick_volume(sandbox, config)
    if over_itself:
        volume.mnt = volume.backing
    volume.mount()
    (volume.mnt / "sub").mkdir()
    (volume.mnt / "sub/file").touch()
    assert sandbox.sumfs("config", volume.mnt / "sub").stdout == DEFAULTS
    done = sandbox.sumfs("config", volume.mnt / "sub/file", *CHOSEN.split())
    assert "keeps its settings until it is mounted again" in done.stderr
    assert sandbox.sumfs("config", volume.mnt).stdout == CHOSEN
    assert os.listdir(volume.mnt / "sub") == ["file"]
    assert settings_of(volume) == (["sha1"], 64 * KIB)
    assert settings_of(volume.remount()) == (["md5", "sha256"], 8 * KIB)


def test_changes_made_at_once_all_arrive(sandbox):
    volume = sandbox.volume().mount()
    words = ["hash=md5", "block_size=4K", "parity=1%"]
    with concurrent.futures.ThreadPoolExecutor(len(words)) as pool:
        for _ in range(5):
            list(pool.map(lambda word: sandbox.sumfs("config", volume.mnt, word), words))
            assert sorted(config_file(volume.backing).read_text().split()) == sorted(words)
            config_file(volume.backing).unlink()


def test_a_read_only_mount_and_a_mounted_backing_directory_refuse(sandbox):
    volume = sandbox.volume().mount().remount("ro")
    assert "read-only" in sandbox.sumfs("config", volume.mnt, "hash=md5", rc=2).stderr
    assert "already mounted" in sandbox.sumfs("config", volume.backing, "hash=md5", rc=2).stderr
    for path in volume.mnt, volume.backing:
        assert sandbox.sumfs("config", path).stdout == DEFAULTS
    assert not config_file(volume.backing).exists()


@pytest.mark.root
def test_who_may_set_through_a_mount(sandbox):
    volume = sandbox.volume(backing=sandbox.folder(USER)).mount("allow_other")
    theirs = sandbox.folder(OTHER_USER, volume.mnt)
    assert "only root" in sandbox.sumfs("config", theirs, "hash=md5", user=OTHER_USER, rc=2).stderr
    assert sandbox.sumfs("config", theirs, user=OTHER_USER).stdout == DEFAULTS
    sandbox.sumfs("config", volume.mnt, "hash=sha256:md5", user=USER)
    sandbox.sumfs("config", volume.mnt, "block_size=8K")
    volume.unmount()
    assert sandbox.sumfs("config", volume.backing, user=USER).stdout == CHOSEN


@pytest.mark.root
def test_the_mounter_may_set_in_a_directory_of_anothers(sandbox):
    backing = sandbox.folder()
    backing.chmod(0o777)
    volume = sandbox.volume(owner=USER, backing=backing).mount()
    volume.run("config", volume.mnt, "hash=md5")
    assert config_file(backing).read_text() == "hash=md5\n"


def test_scan_and_accept_take_the_settings(sandbox):
    volume = sandbox.volume()
    root = volume.backing
    sandbox.sumfs("config", root, *CHOSEN.split())
    for name, command in ("a", ["scan"]), ("b", ["accept"]), ("c", ["scan", "--hash", "sha1"]):
        (root / name).write_bytes(b"content")
        sandbox.sumfs(*command, root / name)
    stored = {name: {"user.sha1", "user.md5", "user.sha256"} & set(os.listxattr(root / name))
              for name in "abc"}
    assert stored == {"a": {"user.md5", "user.sha256"}, "b": {"user.md5", "user.sha256"},
                      "c": {"user.sha1"}}
    volume.mount("block_size=64K")
    assert {attr(volume.mnt / name, "sumfs.block_size") for name in "abc"} == {"8192"}


@plain_and_encrypted
def test_manifest_takes_the_first_configured_hash(sandbox, config):
    def lists(path, algorithm, *options):
        return volume.run("manifest", path / "sub", *options).stdout == \
            f"{digest(algorithm, b'content')}  file\n"

    volume = quick_volume(sandbox, config).mount("hash=md5")
    (volume.mnt / "sub").mkdir()
    (volume.mnt / "sub/file").write_bytes(b"content")
    assert lists(volume.mnt, "sha1")
    sandbox.sumfs("config", volume.mnt, "hash=sha256:sha1")
    assert lists(volume.mnt, "sha256")
    volume.unmount()
    assert lists(volume.backing, "sha256")
    assert lists(volume.backing, "md5", "--hash", "md5")


def test_a_manifest_keeps_one_algorithm_across_nested_volumes(sandbox):
    outer = sandbox.folder()
    inner = sandbox.folder(parent=outer)
    (inner / "file").write_bytes(b"content")
    sandbox.sumfs("config", inner, "hash=md5")
    assert sandbox.sumfs("manifest", outer).stdout.split()[0] == digest("sha1", b"content")


@pytest.mark.parametrize("content", [
    b"\xef\xbb\xbfhash=sha256:md5\r\nblock_size=8K\r\n",
    b"# mine\n\n  hash = sha256:md5  # why\n\tblock_size\t=\t8k\nfeatures =  # none\n",
    b"hash=sha1\rhash=sha256:md5\rblock_size=8192",
])
def test_the_file_as_people_write_it(sandbox, content):
    done = sandbox.sumfs("config", with_config(sandbox.folder(), content))
    assert (done.stdout, done.stderr) == (CHOSEN, "")


def test_a_rewrite_keeps_all_that_it_does_not_change(sandbox):
    root = with_config(sandbox.folder(), b"\xef\xbb\xbf# caf\xe9\r\nhash = md4 # why\r\nlater=1")
    before = identity(config_file(root))
    error = sandbox.sumfs("config", root, "block_size=4K", "hash=sha256").stderr
    assert "line 3" in error and "line 2" not in error
    assert config_file(root).read_bytes() == \
        b"\xef\xbb\xbf# caf\xe9\r\nhash = sha256 # why\r\nlater=1\r\nblock_size=4K\r\n"
    assert identity(config_file(root))[0] != before[0]
    assert not (root / ".sumfs/config.new").exists()


@plain_and_encrypted
def test_bad_lines_are_named_and_keep_nobody_from_their_data(sandbox, config):
    volume = quick_volume(sandbox, config)
    with_config(volume.backing, b"block_size=8K\r\nhash=md5\0\r\n\xff\x1b[2J\r\nparity=99\r\n")
    assert settings_of(volume.mount()) == (["sha1"], 8 * KIB)
    outputs = [volume.log, sandbox.sumfs("config", volume.mnt).stderr]
    volume.unmount()
    outputs += [sandbox.sumfs("config", volume.backing).stderr,
                volume.run("verify", volume.backing).stderr]
    for output in outputs:
        assert [output.count(f"{config_file(volume.backing)}: line {number} is ignored")
                for number in (1, 2, 3, 4)] == [0, 1, 1, 1], output


def test_many_bad_lines_give_few_warnings(sandbox):
    done = sandbox.sumfs("config", with_config(sandbox.folder(), b"?\n" * 30000 + b"hash=md5"))
    assert done.stdout.startswith("hash=md5\n") and done.stderr.count("\n") == 8


def make_huge(path):
    path.write_text("hash=md5\n")
    os.truncate(path, 8 * GIB)


@pytest.mark.parametrize("make, cause", [
    (make_huge, "64 KiB"),
    (lambda path: path.write_text("hash=md5\n", encoding="utf-16"), "UTF-16"),
    (os.mkfifo, "not a regular file"),
    (os.mkdir, "not a regular file"),
    (lambda path: path.symlink_to("lock"), "not a regular file"),
], ids=["huge", "utf-16", "fifo", "directory", "symlink"])
def test_an_unusable_file_gives_the_defaults_and_is_not_replaced(sandbox, make, cause):
    volume = sandbox.volume()
    (volume.backing / ".sumfs").mkdir()
    make(config_file(volume.backing))
    before = identity(config_file(volume.backing))
    assert cause in sandbox.sumfs("config", volume.backing, "hash=sha256", rc=2).stderr
    assert settings_of(volume.mount()) == (["sha1"], 64 * KIB) and cause in volume.log
    done = sandbox.sumfs("config", volume.mnt)
    assert done.stdout == DEFAULTS and cause in done.stderr
    assert cause in sandbox.sumfs("config", volume.mnt, "hash=sha256", rc=2).stderr
    assert identity(config_file(volume.backing)) == before


def test_a_change_may_not_take_the_file_over_the_limit(sandbox):
    content = b"hash=md5\n".ljust(64 * KIB, b"#")
    root = with_config(sandbox.folder(), content)
    assert sandbox.sumfs("config", root).stdout.startswith("hash=md5\n")
    assert "64 KiB" in sandbox.sumfs("config", root, "hash=sha1", rc=2).stderr
    assert config_file(root).read_bytes() == content


@pytest.mark.root
def test_root_does_not_copy_a_linked_file_for_the_volumes_owner(sandbox):
    root, private = sandbox.folder(USER), sandbox.folder() / "private"
    private.write_text("secret\n")
    sandbox.sumfs("scan", root)
    os.link(private, config_file(root))
    assert "hard link" in sandbox.sumfs("config", root, "hash=md5", rc=2).stderr
    assert config_file(root).samefile(private)


@plain_and_encrypted
@pytest.mark.parametrize("padding", [0, 64 * KIB])
def test_an_unknown_feature_is_refused(sandbox, config, padding):
    volume = quick_volume(sandbox, config)
    root = with_config(volume.backing, b"hash=md5\nfeatures=teleport\n" + b"#" * padding)
    before = {path: identity(path) for path in root.rglob("*")}
    for arguments in (volume.mount_args(), volume.mount_args("ro"), ["scan", root],
                      ["verify", root], ["manifest", root], ["forget", root], ["passwd", root],
                      ["config", root], ["config", root, "hash=sha1"]):
        error = sandbox.sumfs(*arguments, rc=2).stderr
        assert "line 2" in error and "(teleport); it needs a newer sumfs" in error, arguments
        assert error.count("\n") == 1
    assert {path: identity(path) for path in root.rglob("*")} == before


def test_a_feature_that_appears_under_a_mount_is_refused(sandbox):
    volume = sandbox.volume().mount()
    with_config(volume.backing, b"features=teleport\n")
    for command, *words in ["config"], ["config", "hash=md5"], ["manifest"]:
        assert "needs a newer sumfs" in sandbox.sumfs(command, volume.mnt, *words, rc=2).stderr


def test_an_encrypted_volume_that_lost_its_folder_gets_no_new_one(sandbox):
    root = sandbox.folder()
    os.setxattr(root, "user.sumfs.encrypted", b"1")
    assert "is encrypted" in sandbox.sumfs("config", root, "hash=md5", rc=2).stderr
    assert os.listdir(root) == []


@pytest.mark.parametrize("words", [
    ["config", "mnt"], ["config", "mnt", "-o", "hash=md5"], ["config", "-o", "nolist", "mnt"],
    ["-o", "nolist", "config", "mnt"],
])
def test_a_directory_named_config_is_still_mounted(sandbox, words):
    top = sandbox.folder()
    (top / "config").mkdir()
    (top / "mnt").mkdir()
    try:
        sandbox.sumfs(*words, cwd=top)
        assert (top / "mnt", "fuse.sumfs", str(top / "config")) in mounts()
        sandbox.sumfs("unmount", top / "mnt")
    finally:
        force_unmount(top / "mnt")


def test_otherwise_config_is_the_command(sandbox):
    top, volume = sandbox.folder(), sandbox.volume().mount()
    empty, full = sandbox.folder(), sandbox.folder()
    (full / "file").touch()
    assert sandbox.sumfs("config", empty, cwd=top).stdout == DEFAULTS
    (top / "config").mkdir()
    unmounted = sandbox.folder(parent=with_config(sandbox.folder(), b""))
    for path in full, unmounted, volume.mnt:
        assert sandbox.sumfs("config", path, cwd=top).stdout == DEFAULTS
    assert "hash" in json.loads(sandbox.sumfs("config", empty, "--json", cwd=top).stdout)
    assert "new volume" in sandbox.sumfs("config", empty, "hash=md5", cwd=top).stderr
    assert not is_mounted(empty) and os.listdir(top / "config") == []


@pytest.mark.parametrize("words, expected", [
    (["dir", ""], ["hash=", "block_size=", "parity="]),
    (["--json", "dir", "bl"], ["block_size="]),
    (["dir", "hash", "=", "m"], ["md5"]),
    (["--json", "d"], ["dir"]),
])
def test_settings_are_completed(sandbox, words, expected):
    script = r"""
        . /usr/share/bash-completion/bash_completion; . "$1"; compopt() { :; }
        COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=("${@:3}") COMP_CWORD=$(($# - 3))
        _sumfs sumfs; printf '%s\n' "${COMPREPLY[@]}"
    """
    top = sandbox.folder()
    (top / "dir").mkdir()
    words = [str(sandbox.session.program()), "config", *words]
    done = run("bash", "-c", script, "bash", REPO / "packaging/sumfs.bash",
               " ".join(words).replace(" = ", "="), *words, cwd=top)
    assert set(done.stdout.split()) == set(expected)
