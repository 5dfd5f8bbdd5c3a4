"""The metrics, the text file and the alert rules, as Prometheus's own promtool judges them."""

import json
import os
import re
import shutil
import stat
import time

import pytest

import harness
from host import BUILD, REPO, run

RULES = REPO / "packaging/sumfs-alerts.yml"
DAY_S = 86400
SUCCESS = "sumfs_last_successful_scrub_timestamp_seconds"


def promtool(*args, **options):
    program = shutil.which("promtool") or shutil.which(BUILD / "tools/promtool")
    assert program, "promtool is needed; scripts/test provides it"
    return run(program, *args, **options)


def samples(text):
    """The value of each series, once promtool has found no fault with the text."""
    promtool("check", "metrics", input=text)
    return {series: int(value) for series, value in re.findall(r"^([^#].*) (\d+)$", text, re.M)}


def check_alerts(sandbox, series, expected):
    """With these constant series, just the alerts in expected[HOUR] fire at that hour."""
    checks = [{"expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
               "eval_time": f"{hour}h",
               "exp_samples": [{"labels": f'{{alertname="Sumfs{name}"}}', "value": 1}
                               for name in names]} for hour, names in expected.items()]
    inputs = [{"series": name, "values": f"{value}+0x{max(expected) * 12 + 1}"}
              for name, value in series.items()]
    path = sandbox.folder() / "test.yml"
    path.write_text(json.dumps({  # JSON is YAML too.
        "rule_files": [str(RULES)], "evaluation_interval": "1h",
        "tests": [{"interval": "5m", "input_series": inputs, "promql_expr_test": checks}]}))
    promtool("test", "rules", path)


def health(sandbox, path, rc):
    """Its samples. promtool's clock starts at 0, so the times are moved to just before that."""
    found = samples(sandbox.sumfs("health", "--prometheus", path, rc=rc).stdout)
    now = int(time.time())
    return {series: 1 if "_timestamp_" in series and abs(now - value) < 3600 else value
            for series, value in found.items()}


def scrubbed(sandbox, rng, name="archive", parity=0):
    top = sandbox.folder() / name
    top.mkdir()
    (top / "file").write_bytes(rng.randbytes(100_000))
    (top / "other").write_bytes(rng.randbytes(100))
    sandbox.sumfs("config", top, f"parity={parity}%")
    sandbox.sumfs("scrub", top)
    return top


@pytest.fixture
def textfile(sandbox):
    def textfile(*args, **options):
        path = f"{sandbox.session.program().parent}:/usr/bin:/bin"
        return run(REPO / "packaging/sumfs-textfile", *args, env={"PATH": path}, **options)

    return textfile


def test_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", RULES)


def test_a_sound_volume_is_quiet_until_its_scrub_is_overdue(sandbox, rng):
    check_alerts(sandbox, health(sandbox, scrubbed(sandbox, rng), 0),
                 {1: [], 71: [], 73: ["ScrubOverdue"]})


def test_damage_and_loss(sandbox, rng):
    top = scrubbed(sandbox, rng)
    harness.flip(top / "file", 5)
    sandbox.sumfs("scrub", top, rc=1)
    check_alerts(sandbox, health(sandbox, top, 1), {1: ["DamagedFiles"]})
    (top / "other").unlink()
    sandbox.sumfs("scrub", top, rc=1)
    check_alerts(sandbox, health(sandbox, top, 1), {1: ["DamagedFiles", "MissingFiles"]})
    sandbox.sumfs("accept", top / "file", top / "other")
    check_alerts(sandbox, health(sandbox, top, 0), {1: []})


def test_healing_is_news_for_three_days(sandbox, rng):
    top = scrubbed(sandbox, rng, parity=5)
    harness.flip(top / "file", 5)
    sandbox.sumfs("scrub", top)
    series = {**health(sandbox, top, 0), f'{SUCCESS}{{path="{top}"}}': 2 * DAY_S}
    check_alerts(sandbox, series, {1: ["Healed"], 71: ["Healed"], 73: []})


def test_never_scrubbed(sandbox):
    top = sandbox.folder()
    (top / "file").write_text("scanned only")
    sandbox.sumfs("scan", top)
    check_alerts(sandbox, health(sandbox, top, 0),
                 {47: [], 49: ["NeverScrubbed"], 73: ["NeverScrubbed"]})


@pytest.mark.parametrize("age, alerts", [
    ("90d", []), ("365d", ["ScrubFallsBehind"]), ("older", ["ScrubFallsBehind"])])
def test_old_data(sandbox, rng, age, alerts):
    top = scrubbed(sandbox, rng)
    series, name = health(sandbox, top, 0), f'sumfs_verified_bytes{{path="{top}",age="{age}"}}'
    assert series[name] == 0
    check_alerts(sandbox, {**series, name: 1}, {1: alerts})


def test_data_that_no_scrub_gets_to(sandbox, rng):
    top = scrubbed(sandbox, rng)
    series = {name: value for name, value in health(sandbox, top, 0).items() if SUCCESS not in name}
    series[f'sumfs_verified_bytes{{path="{top}",age="never"}}'] = 1
    check_alerts(sandbox, series, {29 * 24: [], 31 * 24: ["DataNeverVerified"]})


def test_unreadable_catalogue_and_absent_disk(sandbox, rng):
    top = scrubbed(sandbox, rng)
    (top / ".sumfs/catalog.db").write_bytes(rng.randbytes(8192))
    for path in (top, sandbox.folder()):
        series = health(sandbox, path, 2)
        assert series == {f'sumfs_up{{path="{path}"}}': 0}
        check_alerts(sandbox, series, {1: ["CatalogueUnreadable"]})


def test_no_metrics_at_all(sandbox):
    check_alerts(sandbox, {"up": 1}, {47: [], 49: ["MetricsAbsent"]})


@pytest.mark.parametrize("name", [
    b'say "cheese"', b"two\nlines", b"back\\slash\\", b"caf\xe9 \xff", "café {a=1}".encode()])
def test_any_path_makes_a_valid_label(sandbox, rng, name):
    top = scrubbed(sandbox, rng, os.fsdecode(name))
    assert len(health(sandbox, top, 0)) > 10
    assert len(health(sandbox, top / "no such file", 2)) == 1


def test_manual_names_every_metric_and_alert(sandbox, rng):
    manual = (REPO / "man/sumfs.1.scd").read_text()
    metrics = {name.split("{")[0] for name in health(sandbox, scrubbed(sandbox, rng), 0)}
    assert set(re.findall(r"\*(sumfs_\w+)\*", manual)) == metrics
    assert set(re.findall(r"\*(Sumfs\w+)\*", manual)) == \
        set(re.findall(r"alert: (\w+)", RULES.read_text()))


def test_text_file_is_replaced_whatever_the_health(sandbox, rng, textfile):
    top, file = scrubbed(sandbox, rng), sandbox.folder() / "my archive.prom"
    file.touch()

    def written(*options):
        with open(file) as old:
            textfile(file, top, *options, umask=0o077)
            assert os.fstat(old.fileno()).st_nlink == 0
        assert os.listdir(file.parent) == [file.name]
        assert stat.S_IMODE(file.stat().st_mode) == 0o644
        return {name.split("{")[0]: value for name, value in samples(file.read_text()).items()}

    assert written()["sumfs_files"] == 2
    sandbox.sumfs("health", top, "--max-age=0s", rc=3)
    assert written("--max-age=0s")["sumfs_files"] == 2
    (top / "file").unlink()
    sandbox.sumfs("scrub", top, rc=1)
    assert written()["sumfs_missing_files"] == 1
    shutil.rmtree(top)
    assert written() == {"sumfs_up": 0}


def test_text_file_that_cannot_be_written(sandbox, rng, textfile):
    top, folder = scrubbed(sandbox, rng), sandbox.folder()
    (folder / "old.prom").write_text("old")
    (folder / "folder.prom").mkdir()
    assert "Usage" in textfile(top, rc=2).stderr
    assert "stays as it was" in textfile(folder / "old.prom", top, "--wrong", rc=2).stderr
    for name in ("absent/new.prom", "folder.prom"):
        assert name in textfile(folder / name, top, rc=2).stderr
    assert sorted(path.name for path in folder.rglob("*")) == ["folder.prom", "old.prom"]
    assert (folder / "old.prom").read_text() == "old"
