"""docs/guide.md works when it is followed from top to bottom."""

import os
import re

import pytest

from archive import listing, random_files, write_tree
from host import MIB, REPO, sh

TEXTFILE_DIR = "/var/lib/prometheus/node-exporter"


def blocks(*kinds):
    guide = (REPO / "docs/guide.md").read_text()
    found = re.findall(rf"^```({'|'.join(kinds)})\n(.*?)^```", guide, re.M | re.S)
    assert found
    return found


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", "TIME", text)


@pytest.fixture
def env(sandbox):
    return {"PATH": f"{sandbox.session.program().parent}:{REPO}/packaging:{os.environ['PATH']}"}


def test_the_guide(sandbox, rng, env):
    top = sandbox.folder()
    contents = random_files(rng, {"notes/todo.txt": 100, "video.mkv": 5 * MIB})
    write_tree(top / "archive", {**contents, "SHA1SUMS": listing(contents).encode()})
    for kind, block in blocks("sh", "console"):
        if kind == "sh":
            sh(block, top, env=env)
        else:
            command, shown = block.removeprefix("$ ").split("\n", 1)
            damage = shown.startswith(("corrupt ", "would repair "))
            printed = sh(command, top, env=env, rc=int(damage)).stdout
            assert without_times(printed).startswith(without_times(shown))
    for folder in ("archive", "restored"):
        sh("sha1sum -c --strict ../archive.sha1 ../backup/SHA1SUMS", top / folder)
    assert not (top / "archive/.sumfs").exists()


def test_the_cron_lines(sandbox, env):
    archive, metrics = sandbox.folder(), sandbox.folder()

    def moved(text):
        return text.replace("/srv/archive", str(archive)).replace(TEXTFILE_DIR, str(metrics))

    scrub, export = (moved(block.splitlines()[-1].split(None, 5)[5]) for _, block in blocks("cron"))
    assert "Is the disk mounted?" in sh(scrub, metrics, env=env, rc=2).stderr
    assert not os.listdir(archive)

    (archive / "file").write_text("content")
    sandbox.sumfs("config", archive, "parity=5%")
    for line in (scrub, export):
        done = sh(line, metrics, env=env)
        assert done.stdout + done.stderr == ""
    [(_, shown)] = blocks("prometheus")
    written = (metrics / "archive.prom").read_text()
    assert set(moved(shown).splitlines()) <= set(written.splitlines())
