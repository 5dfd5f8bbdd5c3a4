"""What the tests of the catalogue share: the answers of health, diff and log, and its tables."""

import contextlib
import json
import sqlite3

from archive import write_tree
from host import run, spawn

DAY_NS = 86400 * 10**9


def query(archive, command, *args, path="", **options):
    """Runs health, diff or log, none of which needs a passphrase."""
    options.setdefault("user", archive.volume.owner)
    return run(archive.volume.program, command, archive.top / path, *args, **options)


def relative(archive, path):
    return path.removeprefix(str(archive.top)).removeprefix("/")


def health(archive, *args, **options):
    [line] = query(archive, "health", "--json", *args, **options).stdout.splitlines()
    answer = json.loads(line)
    for key in "damaged", "missing":
        answer[key] = [relative(archive, path) for path in answer[key]]
    return answer


def diff(archive, *args, rc=3, **options):
    lines = query(archive, "diff", *args, rc=rc, **options).stdout.splitlines()
    return [line.replace(f"{archive.top}/", "") for line in lines]


def log(archive, *args, **options):
    *lines, last = map(json.loads,
                       query(archive, "log", "--json", *args, **options).stdout.splitlines())
    assert last["summary"]["events"] == len(lines)
    return lines


def events(archive, *args, **options):
    """The history as pairs, without the scrubs."""
    return [(line["event"], relative(archive, line["path"]))
            for line in log(archive, *args, **options) if line["event"] != "scrub"]


def history(archive, name):
    return [event for event, _ in events(archive, path=name)]


def scrub(archive, *args, path="", **options):
    return archive.json("scrub", archive.top / path, *args, **options)


def start_scrub(archive, *args, **options):
    volume = archive.volume
    secret = ["--passfile", volume.passfile] if volume.encrypted else []
    return spawn(volume.program, "scrub", archive.top, *secret, *args, **options)


def database(archive):
    return archive.backing / ".sumfs" / "catalog.db"


def sql(archive, statement, *values):
    with contextlib.closing(sqlite3.connect(database(archive), timeout=60)) as db, db:
        return db.execute(statement, values).fetchall()


@contextlib.contextmanager
def locked(archive):
    with contextlib.closing(sqlite3.connect(database(archive), timeout=60)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


def column(archive, name):
    return dict(sql(archive, f"SELECT path, {name} FROM files"))


def age(archive, name, days):
    """Makes a file's last verification that much older."""
    sql(archive, "UPDATE files SET verified_ns = verified_ns - ?1, visited_ns = visited_ns - ?1"
                 " WHERE path = ?2", days * DAY_NS, name)


@contextlib.contextmanager
def in_mount(archive):
    """The mount point, for as long as it is needed."""
    if not archive.mounted:
        archive.volume.mount()
    yield archive.volume.mnt
    if not archive.mounted:
        archive.volume.unmount()


@contextlib.contextmanager
def unmounted(archive):
    """For replacing a backing file, which the kernel would go on showing for a second."""
    if archive.mounted:
        archive.volume.unmount()
    yield
    if archive.mounted:
        archive.volume.mount()


def add(archive, contents):
    """Adds files as a user would: through a mount if there is one, or if it must encrypt."""
    if archive.mounted or archive.volume.encrypted:
        with in_mount(archive) as top:
            write_tree(top, contents)
    else:
        write_tree(archive.top, contents)
    return contents


def objects(archive):
    """The tables and parity files."""
    return sorted((archive.backing / ".sumfs").glob("*/*"))
