"""
Fixtures for tests through real mounts.

$SUMFS_BUILD         the build directory; by default build/
$SUMFS_TEST_BACKING  ext4, xfs, btrfs or tmpfs to hold the volumes; by default $TMPDIR's filesystem

A test that takes `config`, `volume`, `shared` or `folder` runs in every configuration of
harness.CONFIGS, or in those that its `configs` marker names. `-m cuda` selects the GPU's.
"""

import contextlib
import os
import random
import threading

import pytest

pytest.register_assert_rewrite("harness", "host")

import harness  # noqa: E402
import host  # noqa: E402

WATCHDOG_GRACE_S = 5


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long forms of the tests")
    parser.addoption("--seed", type=int, default=1, help="seed of all random data (default 1)")


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"--seed={config.getoption('seed')}, programs from {host.BUILD}")


def pytest_generate_tests(metafunc):
    if "config" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("configs")
        names = marker.args if marker else harness.CONFIGS
        cases = [pytest.param(name, marks=[pytest.mark.cuda] if "cuda" in name else [])
                 for name in names]
        metafunc.parametrize("config", cases)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("long"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("root"):
        host.need_root()
    if item.get_closest_marker("cuda") and not host.has_gpu():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def session():
    session = harness.Session()
    host.enter_private_mounts(session.path)
    yield session
    host.remove_tree(session.path)


@pytest.fixture(autouse=True)
def watchdog(request, session):
    marker = request.node.get_closest_marker("timeout")
    limit = request.config.getoption("timeout") or request.config.getini("timeout")
    timer = threading.Timer(float(marker.args[0] if marker else limit) + WATCHDOG_GRACE_S,
                            session.abort)
    timer.daemon = True
    timer.start()
    yield
    timer.cancel()


@pytest.fixture(scope="session")
def long(pytestconfig):
    """Whether --long was given."""
    return pytestconfig.getoption("long")


@pytest.fixture
def rng(request):
    """Random numbers that depend only on --seed and the test's name."""
    return random.Random(f"{request.config.getoption('seed')} {request.node.name}")


@pytest.fixture
def sandbox(session):
    with contextlib.closing(harness.Sandbox(session)) as sandbox:
        yield sandbox


@pytest.fixture
def volume(sandbox, config):
    """A mounted volume of the test's own."""
    return sandbox.volume(config).mount()


@pytest.fixture(scope="session")
def shared_volumes(session):
    with contextlib.closing(harness.Sandbox(session)) as sandbox:
        yield sandbox, {}
        # Whatever the tests left must be ok after a remount too.
        for volume in sandbox.volumes:
            if volume.daemon:
                volume.remount().call(harness.ok_tree, volume.mnt)


@pytest.fixture
def shared(shared_volumes, config):
    """A mount that other tests use too (root's has allow_other): leave it mounted and sound."""
    sandbox, volumes = shared_volumes
    volume = volumes.get(config)
    if not volume or volume.daemon.poll() is not None:
        options = ["allow_other"] if os.geteuid() == 0 else []
        volume = volumes[config] = sandbox.volume(config).mount(*options)
    logged = len(volume.log)
    yield volume
    news = volume.log[logged:]
    print(news, end="")
    assert volume.daemon.poll() is None, "the daemon died"
    assert not host.SANITIZER_REPORT.search(news)


@pytest.fixture
def folder(shared_volumes, shared):
    """An empty folder in the shared mount."""
    return shared_volumes[0].folder(parent=shared.mnt)
