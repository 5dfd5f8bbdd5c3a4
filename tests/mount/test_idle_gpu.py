"""A default mount takes the GPU when there is work for it, and gives it back."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BLOCK, Config, attr, digest, holds, opened
from host import KIB, MIB, is_mounted, run, wait_until
from protection import await_parity, spoil

IDLE_MS = 100
NEVER_MS = 3_600_000
ONE_HOLD = ["open", "tested", "closing", "closed"]


class Card:
    """A mount with the fake GPU, which a MiB of work starts."""

    def __init__(self, sandbox, rng, backend="auto", encrypted=False, parity=False, **settings):
        self.folder, self.rng, self.files = sandbox.folder(), rng, {}
        settings = {"card": self.folder, "start_kib": 1024, "idle_ms": IDLE_MS, **settings}
        env = {f"SUMFS_FAKE_{name.upper()}": str(value) for name, value in settings.items()}
        self.volume = sandbox.volume(Config(backend, encrypted, "tests/sumfs-fake-gpu", env))
        if parity:
            run(self.volume.program, "config", self.volume.backing, "parity=5%")
        (self.folder / "trace").touch()
        self.volume.mount()

    @property
    def trace(self):
        return (self.folder / "trace").read_text().split()

    def set(self, condition):
        (self.folder / condition).touch()

    def clear(self, condition):
        (self.folder / condition).unlink()

    def write(self, size=2 * MIB):
        assert len(self.files) < 300, "a wait that goes on must not fill the disk"
        path = self.volume.mnt / str(len(self.files))
        self.files[path] = self.rng.randbytes(size)
        path.write_bytes(self.files[path])
        return path

    def work_until(self, condition, what):
        wait_until(lambda: self.write() and condition(), what)

    def work_until_taken(self, key="gpu_bytes"):
        before = self.volume.status()[key]
        self.work_until(lambda: self.volume.status()[key] > before, "the GPU works")

    def await_release(self):
        wait_until(lambda: self.trace[-1:] == ["closed"], "the GPU is released")

    def shown(self):
        status = self.volume.status()
        return status["backend"], status["device"], status["gpu_failure"]

    def check_files(self):
        """Their block digests were stored as they were written, whoever computed them."""
        self.volume.remount("backend=cpu")
        for path, data in self.files.items():
            for block in range(len(data) // BLOCK):
                assert attr(path, f"sha1.block.{block}") == digest(
                    "sha1", data[block * BLOCK:(block + 1) * BLOCK])
        assert self.volume.status()["cpu_bytes"] == 0
        for path, data in self.files.items():
            holds(path, data, ["sha1"])


ON_CALL = ("cuda", "fake GPU", None)


def test_little_work_leaves_the_gpu_alone(sandbox, rng):
    card = Card(sandbox, rng, start_kib=4096)
    for _ in range(4):
        card.write(MIB + 5)
        time.sleep(3 * IDLE_MS / 1000)
    assert card.shown() == ON_CALL
    card.check_files()
    assert card.trace == []


@pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])
def test_released_when_idle_and_tested_when_taken_again(sandbox, rng, encrypted):
    card = Card(sandbox, rng, encrypted=encrypted)
    for _ in range(2):
        card.work_until_taken()
        card.await_release()
        assert card.shown() == ON_CALL
        card.write(256 * KIB)
    card.check_files()
    assert card.trace == ONE_HOLD * max(len(card.trace) // len(ONE_HOLD), 2)
    assert card.volume.log == ""


def test_a_check_takes_the_gpu(sandbox, rng):
    card = Card(sandbox, rng)
    path = card.write()
    before = card.volume.remount() and card.trace
    assert attr(path, "sumfs.verify") == "ok"
    wait_until(lambda: card.trace == before + ONE_HOLD, "the GPU is taken and released")


def test_the_cuda_back_end_keeps_the_gpu(sandbox, rng):
    card = Card(sandbox, rng, "cuda", idle_ms=1)
    card.work_until_taken()
    time.sleep(0.1)
    assert card.trace == ["open", "tested"]


@pytest.mark.parametrize("call, last_event", [("open", "open"), ("close", "closing")])
def test_only_the_exit_waits_for_a_start_or_a_release(sandbox, rng, monkeypatch, call, last_event):
    # OpenSSL leaks a thread's error state if it starts just as libfuse deletes its thread key.
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")
    card = Card(sandbox, rng)
    card.set(f"stall-{call}")
    card.work_until(lambda: card.trace, "the GPU starts")
    wait_until(lambda: card.trace[-1] == last_event, "the call stalls")
    holds(path := card.write(), card.files[path], ["sha1"])
    assert card.shown() == ON_CALL
    with ThreadPoolExecutor(1) as pool:
        unmounted = pool.submit(card.volume.unmount)
        wait_until(lambda: not is_mounted(card.volume.mnt), "it is unmounted")
        card.clear(f"stall-{call}")
        unmounted.result()
    assert card.trace[:4] == ONE_HOLD and card.trace[-1] == "closed"
    card.volume.mount("backend=cpu")
    card.check_files()


@pytest.mark.long
def test_the_exit_gives_up_on_a_release_that_hangs(sandbox, rng):
    card = Card(sandbox, rng)
    card.set("stall-close")
    card.work_until_taken()
    card.check_files()
    assert card.trace[-1] == "closing"


@pytest.mark.parametrize("first", [True, False], ids=["first", "again"])
@pytest.mark.parametrize("condition", ["busy", "full", "nearly-full"])
def test_a_card_that_others_use_is_tried_later(sandbox, rng, condition, first):
    card = Card(sandbox, rng)
    if not first:
        card.work_until_taken()
        card.await_release()
    card.set(condition)
    card.work_until(lambda: "busy or full" in card.volume.log, "the card refuses")
    card.await_release()
    assert card.shown() == ON_CALL
    card.clear(condition)
    card.work_until_taken()
    card.check_files()


def test_a_busy_card_is_not_asked_at_every_write(sandbox, rng):
    card = Card(sandbox, rng, idle_ms=NEVER_MS)
    card.set("busy")
    card.work_until(lambda: "closed" in card.trace, "the card refuses")
    card.write(8 * MIB)
    card.check_files()
    assert card.trace == ["open", "closed"]


@pytest.mark.parametrize("backend", ["auto", "cuda"])
def test_a_gpu_that_fails_is_released_for_good(sandbox, rng, backend):
    card = Card(sandbox, rng, backend, fail_at=2, idle_ms=NEVER_MS)
    card.work_until(lambda: "closed" in card.trace, "the GPU is released")
    card.write(4 * MIB)
    assert card.shown() == ("cpu", "fake GPU", "the fake GPU failed")
    card.check_files()
    assert card.trace == ONE_HOLD


@pytest.mark.parametrize("condition, cause", [("wrong", "self test"), ("gone", "absent")])
def test_a_gpu_that_broke_while_released_is_given_up(sandbox, rng, condition, cause):
    card = Card(sandbox, rng)
    card.work_until_taken()
    card.await_release()
    card.set(condition)
    card.work_until(lambda: card.shown()[0] == "cpu", "the GPU is given up")
    card.await_release()
    card.clear(condition)
    before = card.trace
    card.write(4 * MIB)
    assert cause in card.shown()[2]
    card.check_files()
    assert card.trace == before


def test_a_batch_that_runs_keeps_the_gpu(sandbox, rng):
    card = Card(sandbox, rng)
    card.set("stall-run")
    with ThreadPoolExecutor(1) as pool:
        written = pool.submit(card.work_until, lambda: "stalled" in card.trace, "a run stalls")
        wait_until(lambda: "stalled" in card.trace, "a run stalls")
        time.sleep(3 * IDLE_MS / 1000)
        last_event = card.trace[-1]
        card.clear("stall-run")
        written.result()
    assert last_event == "stalled"
    card.await_release()
    card.check_files()


@pytest.mark.long
def test_a_gpu_that_hung_is_released_when_the_call_returns(sandbox, rng):
    card = Card(sandbox, rng, idle_ms=NEVER_MS)
    card.set("stall-run")
    card.work_until(lambda: time.sleep(0.5) or card.shown()[0] == "cpu", "the GPU is given up")
    assert card.trace[-1] == "stalled"
    card.clear("stall-run")
    card.await_release()
    card.check_files()


@pytest.mark.parametrize("absent", [1, 2], ids=["no-card", "driver-only"])
def test_without_a_card_auto_is_xxhash(sandbox, rng, absent):
    card = Card(sandbox, rng, absent=absent)
    card.work_until(lambda: card.shown() == ("xxhash", None, None), "it does without")
    for path, data in card.files.items():
        holds(path, data, ["sha1"])
    assert card.trace == {1: [], 2: ["open", "closed"]}[absent] and card.volume.log == ""


@pytest.mark.parametrize("crowded", [False, True], ids=["alone", "crowded"])
def test_taking_and_releasing_race_with_writers_and_parity(sandbox, rng, crowded):
    card = Card(sandbox, rng, parity=True, start_kib=1, idle_ms=40, delay_ms=2)
    volume = card.volume

    def rewrite(path):
        with opened(path, os.O_WRONLY | os.O_CREAT) as fd:
            os.write(fd, card.files[path])
        await_parity(path)

    def turn():
        card.files = {volume.mnt / str(n): rng.randbytes(2 * MIB) for n in range(3)}
        time.sleep(rng.random() / 12)
        with ThreadPoolExecutor(3) as pool:
            written = pool.map(rewrite, card.files)
            if crowded:
                time.sleep(rng.random() / 50)
                card.set("nearly-full")
                time.sleep(0.01)
                card.clear("nearly-full")
            list(written)
        return card.trace.count("closed") >= 5 and volume.status()["gpu_parity_bytes"]

    wait_until(turn, "the GPU has come and gone, and computed parity")
    assert card.shown() == ON_CALL
    assert all("busy or full" in line for line in volume.log.splitlines())
    card.check_files()
    volume.unmount()
    for path in card.files:
        spoil(volume.stored(path.name), MIB, 20 * KIB)
    volume.mount()
    for path, data in card.files.items():
        assert path.read_bytes() == data


def card_use():
    """In a container nvidia-smi may list no process, or other numbers, but it sees the memory."""
    def query(*options):
        return run("nvidia-smi", *options, "--format=csv,noheader,nounits").stdout.split()

    return set(query("--query-compute-apps=pid")), sum(map(int, query("--query-gpu=memory.used")))


@pytest.mark.cuda
@pytest.mark.timeout(300)
def test_a_real_card_has_no_context_before_work_or_after_idling(sandbox, rng):
    """Needs a card on which nothing else starts meanwhile."""
    pids, used_mib = card_use()

    def has_context():
        pids_now, used_mib_now = card_use()
        return bool(pids_now - pids) or used_mib_now > used_mib + 32

    def work():
        before = volume.status()["gpu_bytes"]
        path.write_bytes(data)
        holds(path, data, ["sha1"])
        return volume.status()["gpu_bytes"] > before

    volume = sandbox.volume("auto").mount()
    path, data = volume.mnt / "f", rng.randbytes(32 * MIB)
    path.write_bytes(data[:MIB])
    status = volume.status()
    assert status["backend"] == "cuda" and status["device"] and not has_context()
    wait_until(work, "the GPU works")
    assert has_context()
    wait_until(lambda: time.sleep(1) or not has_context(), "the GPU is released", 120)
    wait_until(work, "the GPU works again")
    assert has_context() and volume.status()["gpu_failure"] is None and volume.log == ""
