"""Other builds of the working tree, used away from it: the Debian package, and one without CUDA."""

import shutil

import pytest

from host import BUILD, REPO, is_mounted, run
from installation import over_usr, system, umount, write_and_check

pytestmark = pytest.mark.timeout(900)


def has_kernels(program):
    return b".nv_fatbin" in program.read_bytes()


def check_program(program, sandbox, rng):
    libraries = run("ldd", program).stdout
    assert "libcuda" not in libraries and "not found" not in libraries
    backing, mnt = sandbox.folder(), sandbox.folder()
    run(program, backing, mnt, cwd="/", env={"CUDA_VISIBLE_DEVICES": ""})
    write_and_check(mnt, rng)
    run(program, "unmount", mnt)
    assert not is_mounted(mnt)


@pytest.mark.long
def test_debian_package(sandbox, rng):
    out, root = sandbox.top / "out", sandbox.top / "root"
    run(REPO / "packaging/build-deb", out, env={"SUMFS_INSTALL": "no"})
    package, = out.iterdir()
    assert run("dpkg-deb", "--field", package, "Version").stdout.strip() in \
        sandbox.sumfs("--version").stdout.split()
    assert "fuse3," in run("dpkg-deb", "--field", package, "Depends").stdout.split()
    run("dpkg-deb", "--extract", package, root)
    for name in ("share/man/man1/sumfs.1.gz", "share/man/man5/sumfs-format.5.gz",
                 "share/bash-completion/completions/sumfs", "share/sumfs/sumfs-alerts.yml",
                 "bin/sumfs-textfile"):
        assert (root / "usr" / name).is_file()
    for pair in ("sumfs-nightly", "sumfs-scrub"):
        service, = root.rglob(f"{pair}@.service")
        assert "ExecStart=/usr/bin/sumfs " in service.read_text()
        assert service.with_suffix(".timer").is_file()
    assert has_kernels(root / "usr/bin/sumfs") >= has_kernels(BUILD / "sumfs")
    check_program(root / "usr/bin/sumfs", sandbox, rng)

    backing, mnt = sandbox.folder(), sandbox.folder()
    assert (root / "usr/sbin/mount.fuse.sumfs").samefile(root / "usr/bin/sumfs")
    with over_usr(root):
        system(sandbox, "mount", "-t", "fuse.sumfs", backing, mnt)
        write_and_check(mnt, rng)
        umount(sandbox, mnt, backing)


def test_build_without_cuda(sandbox, rng):
    build, root = sandbox.top / "build", sandbox.top / "root"
    run("meson", "setup", build, REPO, "--prefix", root, "--buildtype=plain", "-Dwerror=true",
        "-Dcuda=disabled", "-Dtests=disabled")
    run("meson", "install", "-C", build)
    shutil.rmtree(build)
    program = root / "bin/sumfs"
    assert not has_kernels(program)
    check_program(program, sandbox, rng)

    backing, mnt = sandbox.folder(), sandbox.folder()
    refusal, = run(program, backing, mnt, "-o", "backend=cuda", rc=2).stderr.splitlines()
    assert "CUDA" in refusal and not is_mounted(mnt)
