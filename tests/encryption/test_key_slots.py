"""Several passphrases and recovery keys for one volume."""

import itertools
import json
import os
import re
import signal

import pytest

import reader
from harness import PASSPHRASE, flip, refused
from host import run
from trials import key_paths, light_key_file, populate, quick_volume, reader_of
from vaults import vault_fixture  # noqa: F401
from vaults import SECRET, is_refused, passfile


def slots(sandbox, volume):
    *lines, last = map(json.loads, sandbox.sumfs("key", "list", volume.backing, "--json")
                       .stdout.splitlines())
    assert last == {"summary": {"slots": len(lines), "exit": 0}}
    return {line["label"]: line["kind"] for line in lines}


def opens(sandbox, volume, secret):
    done = sandbox.sumfs("verify", volume.backing, "--passfile", secret, rc=None)
    assert done.returncode == 0 or "wrong passphrase" in done.stderr, done
    return done.returncode == 0


def add(sandbox, volume, label):
    secret = passfile(sandbox, f"{label}'s own\n".encode())
    volume.run("key", "add", volume.backing, "--label", label, "--new-passfile", secret)
    return secret


def add_recovery(sandbox, volume, *options):
    return passfile(sandbox, volume.run("key", "add", volume.backing, "--recovery", *options)
                    .stdout.encode())


def test_a_key_file_of_version_1_gains_slots_that_open_one_key(sandbox, vault):
    before, master = key_paths(vault)[0].read_bytes(), reader_of(vault).master
    assert len(before) == 108 and slots(sandbox, vault) == {"default": "passphrase"}
    secrets = [vault.passfile, add(sandbox, vault, "café"), add_recovery(sandbox, vault)]
    assert sandbox.sumfs("key", "list", vault.backing).stdout == (
        "passphrase default\npassphrase café\nrecovery   recovery\n")
    first, second = (path.read_bytes() for path in key_paths(vault))
    assert first == second and reader.key_slots(first)[0] == ("default", False, before)
    for secret in secrets:
        assert reader.master_key(first, secret.read_bytes().strip()) == master
        vault.passfile = secret
        assert (vault.mount().mnt / "f").read_bytes() == SECRET
        assert len(slots(sandbox, vault)) == 3
        vault.unmount()


def test_a_recovery_key_survives_being_copied_by_hand(sandbox, vault):
    key = ""
    while not ("0" in key and "1" in key):
        if key:
            vault.run("key", "remove", vault.backing, "--label", "recovery")
        key = add_recovery(sandbox, vault).read_text()
    assert re.fullmatch(r"([0-9A-HJKMNP-TV-Z]{4}-){7}[0-9A-HJKMNP-TV-Z]{4}\n", key)
    for typed in (key.lower(), key.replace("-", ""), " " + key.replace("-", "  "),
                  key.replace("-", "\u2013"), key.replace("0", "O").replace("1", "l"),
                  "\ufeff" + key.replace("1", "I").replace("\n", "\r\n")):
        assert opens(sandbox, vault, passfile(sandbox, typed.encode())), typed
    for typed in key[1:], key.strip() + "0", key.replace("0", "2", 1):
        assert not opens(sandbox, vault, passfile(sandbox, typed.encode())), typed


def test_passwd_changes_only_the_slot_that_it_opened(sandbox, vault):
    first, old, paper = vault.passfile, add(sandbox, vault, "laptop"), add_recovery(sandbox, vault)
    new, newer = passfile(sandbox, b"new\n"), passfile(sandbox, b"newer\n")
    sandbox.sumfs("passwd", vault.backing, "--passfile", old, "--new-passfile", new)
    assert [opens(sandbox, vault, secret) for secret in (first, old, new, paper)] == [1, 0, 1, 1]
    done = sandbox.sumfs("passwd", vault.backing, "--passfile", paper, "--new-passfile", newer)
    assert "replaced the recovery key" in done.stderr
    assert [opens(sandbox, vault, secret) for secret in (paper, newer)] == [0, 1]
    assert slots(sandbox, vault) == dict.fromkeys(["default", "laptop", "recovery"], "passphrase")


def test_a_removed_slot_opens_nothing_and_the_last_stays(sandbox, vault):
    first, other = vault.passfile, add(sandbox, vault, "server")
    vault.run("key", "remove", vault.backing, "--label", "default")
    assert not opens(sandbox, vault, first) and slots(sandbox, vault) == {"server": "passphrase"}
    for label, cause in ("server", "last slot"), ("default", "no slot 'default'"):
        is_refused(sandbox, vault.backing, cause, "key", "remove", vault.backing, "--label", label,
                   "--passfile", other)


def test_there_are_32_slots(sandbox, vault):
    keys = [add_recovery(sandbox, vault) for _ in range(31)]
    assert list(slots(sandbox, vault))[:3] == ["default", "recovery", "recovery-2"]
    assert len({key.read_text() for key in keys}) == 31 and opens(sandbox, vault, keys[-1])
    is_refused(sandbox, vault.backing, "32 key slots", "key", "add", vault.backing, "--recovery",
               "--passfile", vault.passfile)


def test_mistakes_are_refused_and_change_nothing(sandbox, vault):
    top, right, wrong = vault.backing, vault.passfile, passfile(sandbox, b"wrong\n")
    paper, plain = add_recovery(sandbox, vault), sandbox.folder()
    for cause, *args in [
            ("wrong passphrase", "add", top, "--recovery", "--passfile", wrong),
            ("wrong passphrase", "remove", top, "--label", "recovery", "--passfile", wrong),
            ("'default' already", "add", top, "--new-passfile", right, "--passfile", paper),
            ("'recovery' already", "add", top, "--label", "recovery", "--recovery", "--passfile",
             right),
            ("label is 1 to 64", "add", top, "--label", "x" * 65),
            ("label is 1 to 64", "add", top, "--label", "a\nb"),
            ("cannot go together", "add", top, "--recovery", "--new-passfile", wrong),
            ("needs --label", "remove", top),
            ("list, add or remove", "show", top),
            ("not the backing directory", "list", plain)]:
        is_refused(sandbox, top, cause, "key", *args)
    is_refused(sandbox, top, "'recovery' already", "passwd", top, "--passfile", right,
               "--new-passfile", paper)
    assert not os.listdir(plain)
    refused(vault.mount().run("key", "add", top, "--recovery", rc=None), "mounted")


def test_a_recovery_key_that_cannot_be_printed_is_an_error(sandbox, vault):
    done = run("sh", "-c", '"$@" >/dev/full', "sh", vault.program, "key", "add", vault.backing,
               "--recovery", "--passfile", vault.passfile, rc=2)
    assert "key remove --label recovery" in done.stderr


def test_a_copy_from_another_volume_never_replaces_the_right_one(sandbox, vault):
    paper, master = add_recovery(sandbox, vault), reader_of(vault).master
    key_paths(vault)[0].write_bytes(light_key_file(os.urandom(32)))
    sandbox.sumfs("key", "add", vault.backing, "--recovery", "--passfile", paper)
    assert reader.master_key(key_paths(vault)[0].read_bytes(), PASSPHRASE.encode()) == master


def test_any_damaged_byte_of_one_copy_costs_no_slot(sandbox, vault, rng):
    paper = add_recovery(sandbox, vault)
    for path in key_paths(vault) * 5:
        flip(path, offset := rng.randrange(path.stat().st_size))
        assert opens(sandbox, vault, paper) and len(slots(sandbox, vault)) == 2
        flip(path, offset)


@pytest.mark.parametrize("action", ["add", "remove"])
@pytest.mark.parametrize("end", ["kill", pytest.param("cut", marks=pytest.mark.root)])
def test_an_interrupted_change_loses_no_key_and_can_be_repeated(sandbox, action, end):
    disk = sandbox.disk("ext4") if end == "cut" else None
    volume = quick_volume(sandbox, "encrypted", disk=disk).mount()
    populate(volume, {"f": SECRET})
    volume.unmount()
    kept, leaving = (add_recovery(sandbox, volume, "--label", label) for label in "ab")
    before = key_paths(volume)[0].read_bytes()
    words = ["key", action, volume.backing, "--passfile", volume.passfile,
             *(["--recovery"] if action == "add" else ["--label", "b"])]
    for call in "pwrite64", "fsync", "/^rename":
        for nth in itertools.count(1):
            for path in key_paths(volume):
                path.write_bytes(before)
            run("sync", "-f", volume.backing)
            # LeakSanitizer cannot work under strace.
            done = run("strace", "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={nth}",
                       volume.program, *words, rc=None, env={"LSAN_OPTIONS": "detect_leaks=0"})
            if disk:
                disk.cut()
                disk.unmount()
                disk.mount()
            assert opens(sandbox, volume, volume.passfile) and opens(sandbox, volume, kept)
            # No slot works unseen.
            assert opens(sandbox, volume, leaving) == ("b" in slots(sandbox, volume))
            if done.returncode != -signal.SIGKILL:
                break
            assert not done.stdout
            if action == "add" or "b" in slots(sandbox, volume):
                sandbox.sumfs(*words)
            assert opens(sandbox, volume, leaving) == (action == "add")
        assert done.returncode == 0 and nth > 2, done.stderr
        assert opens(sandbox, volume, leaving) == (action == "add")
        assert action == "remove" or opens(sandbox, volume, passfile(sandbox, done.stdout.encode()))
