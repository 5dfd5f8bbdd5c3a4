"""The command line: help, the version, and one line for wrong usage."""

import os
import re

import pytest

from harness import refused


def test_help_and_version(sandbox):
    assert re.match(r"sumfs \d+\.\d+", sandbox.sumfs("--version").stdout)
    usage = sandbox.sumfs("--help").stdout
    for word in "mount unmount status scan verify manifest repair accept forget passwd".split():
        assert word in usage
    assert sandbox.sumfs(rc=2).stderr


@pytest.mark.parametrize("args", [["mount"], ["mount", "a"], ["mount", "a", "b", "c"],
                                  ["mount", "a", "b", "-o"], ["--nonsense"], ["status"],
                                  ["unmount"], ["status", "--nonsense", "."]], ids=" ".join)
def test_wrong_usage(sandbox, args):
    refused(sandbox.sumfs(*args, rc=None, cwd=sandbox.path))


@pytest.mark.parametrize("words, cause", [
    ("verify", "a path is needed"), ("verify . --jobs 0", "1 to 256"),
    ("verify . --backend gpu", "not 'gpu'"), ("scan . --hash crc", "not 'crc'"),
    ("verify . --strict", "need --manifest"), ("verify . . --manifest m", "at most one"),
    ("scan --manifest m", "one directory"), ("verify --manifest absent", "No such file"),
    ("verify --manifest m --quick", "--quick"), ("manifest", "one directory"),
    ("repair . . --from c", "one path"), ("repair . --from absent", "No such file"),
    ("scan --files-from absent", "No such file"), ("scan . --passfile p", "no key file"),
    ("forget .", "in no sumfs volume"), ("passwd .", "encrypted"), ("init .", "--encrypt"),
])
def test_wrong_usage_gets_one_line_and_changes_nothing(sandbox, words, cause):
    folder = sandbox.folder()
    done = sandbox.sumfs(*words.split(), cwd=folder, rc=2)
    assert cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert done.stdout == "" and os.listdir(folder) == []
