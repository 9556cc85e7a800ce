"""The tarball, unpacked in some folder of a root that has no Python."""

import bz2
import gzip
import json
import lzma
import os
import posixpath
import re
import shutil
import tarfile
from importlib import import_module
from pathlib import Path

import pytest
import yaml

from mlx_exporter.runtime.compression import BY_SUFFIX
from tests.support.demo import Demo
from tests.support.exporter import Exporter, append, following
from tests.support.paths import CASES, ROOT, RULE_FILES
from tests.support.tools import run, tool
from tests.system import debian
from tests.system.guest_image import KERNEL
from tests.web.certificates import Authority

TOP = "srv/some folder/mlx-exporter"
ERROR = (CASES / "rdmacore-01.log").read_bytes()
# `make package` fetches this with its tools.
OLD_GLIBC = ROOT / "build/package/tools-x86_64/x86_64-conda-linux-gnu/sysroot/lib64"
# The tests' folders have the same paths inside the root as outside.
ENTER = """#!/bin/sh
exec {unshare} --mount sh -ec '
    mount --rbind /dev {root}/dev
    mount --rbind /proc {root}/proc
    mount --bind {shared} {root}{shared}
    exec {chroot} {root} /bin/sh -c "cd $PWD && exec /usr/bin/linked \\"\\$@\\"" sh "$@"
' sh "$@"
"""


@pytest.fixture(scope="module")
def unpack(dist, tmp_path_factory):
    """`unpack(root)` gives a script that runs the program in there, by way of a link."""
    (tarball,) = dist.glob("mlx-exporter*x86_64.tar.gz")
    shared = tmp_path_factory.getbasetemp()

    def unpack(root):
        assert list(root.glob("**/bin/python*")) == []
        for folder in Path(TOP).parent, "dev", "proc", "tmp", "usr/bin", shared.relative_to("/"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        run("tar", "-xf", tarball, "-C", (root / TOP).parent)
        (root / "usr/bin/linked").symlink_to(f"/{TOP}/bin/mlx-exporter")
        tools = {name: tool(name) for name in ("chroot", "unshare")}
        (script := root.with_name("enter")).write_text(
            ENTER.format(root=root, shared=shared, **tools)
        )
        script.chmod(0o755)
        return script

    return unpack


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = debian.copy(debian.bare_root(), tmp_path_factory.mktemp("debian") / "root")
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="module")
def program(unpack, root):
    return unpack(root)


@pytest.fixture
def program_on_old_glibc(unpack, tmp_path):
    """The root holds nothing but glibc 2.28 and a static shell."""
    root = tmp_path / "root"
    shutil.copytree(OLD_GLIBC, root / "lib64", symlinks=True)
    assert (root / "lib64/libc.so.6").resolve().name == "libc-2.28.so"
    (root / "bin").mkdir()
    for name in "sh", "readlink":
        shutil.copy(KERNEL / "busybox", root / "bin" / name)
    yield unpack(root)
    shutil.rmtree(root)


@pytest.mark.parametrize("where", ["program", "program_on_old_glibc"])
def test_it_decodes_and_serves(request, where, log, start_server):
    program = request.getfixturevalue(where)
    log.touch()

    exporter = start_server(Exporter, following(log), program=program)
    append(log, ERROR)
    exporter.wait_for_total("mlx_cqe_errors_total", 1, status="rem_access_err")
    decoded = run(program, "decode", "--format=json", log, cwd=log.parent)

    assert json.loads(decoded.stdout)["status"] == "rem_access_err"
    assert "rem_access_err" in exporter.get("/").text
    assert exporter.restart().scrape().total("mlx_cqe_errors_total") == 1
    assert exporter.stop() == 0


def test_it_reads_every_kind_of_compression(program, tmp_path):
    modules = {
        ".gz": gzip,
        ".bz2": bz2,
        ".xz": lzma,
        ".zst": import_module(BY_SUFFIX[".zst"].module),
    }
    for suffix, module in modules.items():
        (tmp_path / f"log{suffix}").write_bytes(module.compress(ERROR))

    done = run(program, "decode", "--format=json", *tmp_path.glob("log.*"), cwd=tmp_path)

    assert len(done.stdout.splitlines()) == len(BY_SUFFIX)


def test_every_module_can_be_imported(program, root):
    """Commands import on first use, and the package leaves out parts of the standard library."""
    script = """if True:
        import importlib, pkgutil, mlx_exporter
        for module in pkgutil.walk_packages(mlx_exporter.__path__, "mlx_exporter."):
            if module.name != "mlx_exporter.__main__":
                print(importlib.import_module(module.name).__name__)
    """

    done = run(*debian.chroot(root), f"/{TOP}/python/bin/mlx-exporter", "-IBc", script)

    assert {"mlx_exporter.cli.sweep", "mlx_exporter.cli.postmortem"} <= set(done.stdout.split())


def test_commands_find_their_files_and_libraries(program, tmp_path, start_server):
    (tmp_path / "slurm-1.out").write_bytes(ERROR)

    runbook = run(program, "explain", "MlxLinkFlapping", cwd=tmp_path)
    verdict = run(program, "postmortem", "slurm-1.out", cwd=tmp_path)
    run(program, "write-files", "out", cwd=tmp_path)

    assert "Remedy" in runbook.stdout
    assert "slurm-1.out" in verdict.stdout
    assert len(list(tmp_path.glob("out/rules/*.yml"))) == len(RULE_FILES)
    assert "is simulated" in start_server(Demo, program=program).get("/").text


def test_a_users_modules_and_libraries_do_not_reach_it(program, root, tmp_path):
    for name in "mlx_exporter", "yaml", "json", "sitecustomize":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user')")
    libraries = list((root / TOP / "python/lib").glob("*.so*"))
    for library in libraries:
        (tmp_path / library.name).write_text("not a library")
    variables = dict.fromkeys(["PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH"], str(tmp_path))
    (tmp_path / "log.xz").write_bytes(lzma.compress(ERROR))

    done = run(program, "decode", "log.xz", cwd=tmp_path, env=os.environ | variables)

    assert libraries
    assert "0x88" in done.stdout


@pytest.mark.parametrize(
    "bundle", ["etc/ssl/certs/ca-certificates.crt", "etc/pki/tls/certs/ca-bundle.crt"]
)
def test_it_trusts_the_hosts_authorities(program, root, bundle, tmp_path, start_server):
    authority = Authority(tmp_path / "pki")
    (web := tmp_path / "web.yml").write_text(
        yaml.safe_dump({"tls_server_config": authority.issue("server")})
    )

    class TlsExporter(Exporter):
        tls = authority.client()

    exporter = start_server(TlsExporter, args=["--web.config.file", web], program=program)
    doctor = program, "doctor", "--format=json", "--url", f"https://{exporter.address}"
    options = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"]}}
    refused = run(*doctor, status=2, **options)
    (root / bundle).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(authority.file, root / bundle)
    try:
        trusted = run(*doctor, **options)
    finally:
        (root / bundle).unlink()

    assert "certificate" in refused.stderr.lower()
    assert "no_adapter" in trusted.stdout


def test_it_holds_what_a_site_needs_and_nothing_of_the_building_machine(dist):
    with tarfile.open(*dist.glob("mlx-exporter*x86_64.tar.gz")) as archive:
        entries = archive.getmembers()
        files = {e.name: archive.extractfile(e).read() for e in entries if e.isfile()}
    shipped = *RULE_FILES, *ROOT.glob("grafana/dashboards/*"), *ROOT.glob("deploy/slurm/*")

    for path in *shipped, ROOT / "alerts/runbooks.md", ROOT / "docs/install.md":
        assert files[f"mlx-exporter/{path.relative_to(ROOT)}"] == path.read_bytes()
    for page in (name for name in files if re.fullmatch(r"mlx-exporter/(docs/)?[^/]+\.md", name)):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", files[page].decode()):
            assert posixpath.normpath(f"{page}/../{target}") in {e.name for e in entries}, page
    licensed = set(re.findall(r"^mlx-exporter/licenses/(\w+)-", "\n".join(files), re.MULTILINE))
    assert {"python", "openssl", "libstdcxx", "hyperscan", "clustershell"} <= licensed
    assert {(e.uid, e.mode) for e in entries if not e.issym()} == {(0, 0o644), (0, 0o755)}
    assert [name for name, data in files.items() if bytes(ROOT / "build/package") in data] == []
