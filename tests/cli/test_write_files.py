import pytest

from mlx_exporter.cli import main, shipped
from tests.support.exporter import MLX_EXPORTER
from tests.support.paths import ROOT, RULE_FILES
from tests.support.tools import run, tool


@pytest.fixture
def write(tmp_path, capsys, monkeypatch):
    """`write(files)` runs a release that ships those files, and returns what it printed."""

    def write(files=None):
        if files is not None:
            monkeypatch.setattr(shipped, "contents", lambda: files)
        assert main(["write-files", str(tmp_path)]) == 0
        return capsys.readouterr().out

    return write


def test_the_files_are_the_repositorys_and_the_examples_work_from_there(tmp_path, write):
    write()

    dashboards = list((ROOT / "grafana" / "dashboards").iterdir())
    for original in *RULE_FILES, *dashboards:
        copy = tmp_path / original.parent.name / original.name
        assert not copy.is_symlink()
        assert copy.read_bytes() == original.read_bytes()
    assert "### MlxLinkFlapping" in (tmp_path / "runbooks.md").read_text()
    assert "](../" not in (tmp_path / "runbooks.md").read_text()
    checked = run(tool("promtool"), "check", "config", tmp_path / "prometheus.yml")
    assert f"{len(RULE_FILES)} rule files found" in checked.stdout
    run(tool("amtool"), "check-config", tmp_path / "alertmanager.yml")


def test_an_upgrade_replaces_and_removes_only_what_was_not_edited(tmp_path, write):
    rules = tmp_path / "rules"
    names = "plain", "resaved", "site", "tuned", "gone", "gone_but_edited"
    write({f"rules/{name}.yml": b"old\n" for name in names})
    for name in "site", "tuned", "gone_but_edited", "own":
        (rules / f"{name}.yml").write_text("mine")
    (rules / "resaved.yml").write_bytes(b"\xef\xbb\xbfold\r\n")
    newer = {f"rules/{name}.yml": b"new" for name in ("plain", "resaved", "tuned")}
    newer["rules/site.yml"] = b"old\n"

    said = write(newer)

    assert {path.name: path.read_text() for path in rules.iterdir()} == {
        "plain.yml": "new",
        "resaved.yml": "new",
        "site.yml": "mine",
        "tuned.yml": "mine",
        "tuned.yml.new": "new",
        "gone_but_edited.yml": "mine",
        "own.yml": "mine",
    }
    assert f"Removed {rules}/gone.yml" in said
    assert "tuned.yml.new" in said
    assert "tuned.yml.new" in write(newer)
    (rules / "tuned.yml.new").unlink()
    assert "tuned.yml.new" not in write(newer)


@pytest.mark.parametrize("resolution", ["delete", "merge"])
@pytest.mark.parametrize("edited", ["a", "b"], ids=["lacks a rule", "has another file's rule"])
def test_rules_that_do_not_fit_an_edited_file_wait_for_it(tmp_path, write, edited, resolution):
    def rules():
        return {f"rules/{path.name}": path.read_bytes() for path in tmp_path.glob("rules/*.yml")}

    old = {"rules/a.yml": b"- alert: A\n", "rules/b.yml": b"- alert: B\n- record: mlx:c\n"}
    new = {"rules/a.yml": b"- record: mlx:c\n- alert: A\n", "rules/b.yml": b"- alert: B\n"}
    write(old | {"rules/gone.yml": b"- alert: C\n"})
    path = tmp_path / "rules" / f"{edited}.yml"
    path.write_bytes(path.read_bytes() + b"# mine\n")
    before = rules()

    for _ in range(2):
        said = write(new)
        assert rules() == before
        assert "NOT upgraded" in said
        assert "has the rules" not in said
    if resolution == "delete":
        path.unlink()
    else:
        path.with_name(f"{path.name}.new").replace(path)

    assert "has the rules" in write(new)
    assert rules() == new


@pytest.mark.parametrize("record", [None, b"\xff", b"[]"])
def test_a_file_of_unknown_origin_is_kept(tmp_path, write, record):
    (tmp_path / "prometheus.yml").write_text("mine")
    if record:
        (tmp_path / ".mlx-exporter-checksums").write_bytes(record)

    assert "prometheus.yml.new" in write()
    write()

    assert (tmp_path / "prometheus.yml").read_text() == "mine"


@pytest.mark.parametrize("folder", ["file", "file/below"])
def test_a_file_in_the_way_is_named(tmp_path, folder):
    (tmp_path / "file").touch()

    said = run(MLX_EXPORTER, "write-files", folder, cwd=tmp_path, status=2).stderr

    assert said == f"mlx-exporter: cannot write {folder}: a file is where a folder must be\n"
