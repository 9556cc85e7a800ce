import argparse
import os
import platform
import shutil

from . import conda, deb, rpm, runtime, tarball, tree
from .target import ARCHITECTURES, BUILD, NAME, ROOT, VERSION


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the deb, the rpm and the tarball.")
    parser.add_argument(
        "architecture", nargs="?", choices=ARCHITECTURES, default=platform.machine()
    )
    target = ARCHITECTURES[parser.parse_args().architecture]
    builder = ARCHITECTURES[platform.machine()]
    os.umask(0o022)

    print("Fetching the build tools", flush=True)
    tools = (
        conda.environment("tools", builder, "rpm-tools", f"binutils_impl_{target.conda}") / "bin"
    )

    print("Assembling Python and the exporter", flush=True)
    root = BUILD / f"root-{target.name}"
    shutil.rmtree(root, ignore_errors=True)
    top = tree.top_of(root)
    runtime.assemble(top, target, builder, strip=tools / f"{target.name}-conda-linux-gnu-strip")
    tree.add_files(root)
    tree.open_to_all(root)

    dist = ROOT / "dist"
    dist.mkdir(exist_ok=True)
    names = (
        f"{NAME}-{{}}-linux-{target.name}.tar.gz",
        f"{NAME}_{{}}_{target.debian}.deb",
        f"{NAME}-{{}}-1.{target.name}.rpm",
    )
    # So that a glob finds one of each.
    for name in names:
        for old in dist.glob(name.format("*")):
            old.unlink()
    outputs = as_tarball, as_deb, as_rpm = [dist / name.format(VERSION) for name in names]
    tarball.write(top, NAME, as_tarball)
    deb.write(root, target, as_deb)
    rpm.write(root, target, tools / "rpmbuild", as_rpm)
    for path in outputs:
        print(f"{path.relative_to(ROOT)}  {path.stat().st_size / 1e6:.0f} MB")


main()
