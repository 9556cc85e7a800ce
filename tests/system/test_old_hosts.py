"""The build's check that its files run on an old host, tried on files that would not."""

from deploy.package.elf import unmet_needs
from tests.support.tools import run, tool


def compile_library(path, source, *flags):
    run(tool("gcc"), "-shared", "-fPIC", "-o", path, "-xc", "-", "-xnone", *flags, input=source)


def test_a_newer_glibc_is_named(tmp_path):
    source = "int gettid(void); int f(void) { return gettid(); }"
    compile_library(tmp_path / "new.so", source)

    assert unmet_needs(tmp_path, "2.28") == ["new.so needs GLIBC_2.30 of libc.so.6"]
    assert unmet_needs(tmp_path, "2.30") == []


def test_another_library_must_be_bundled_in_a_version_that_suffices(tmp_path):
    (folder := tmp_path / "bundle").mkdir()
    library = folder / "libg.so"

    def offer(version):
        (script := tmp_path / "versions").write_text(f"{version} {{ global: g; }};")
        flags = f"-Wl,--version-script={script},-soname=libg.so"
        compile_library(library, "int g(void) { return 1; }", flags)

    offer("G_2")
    compile_library(folder / "user.so", "int g(void); int f(void) { return g(); }", library)
    assert unmet_needs(folder, "2.28") == []

    offer("G_1")
    assert unmet_needs(folder, "2.28") == ["user.so needs G_2 of libg.so"]

    library.unlink()
    assert unmet_needs(folder, "2.28") == ["user.so needs a copy of libg.so"]
