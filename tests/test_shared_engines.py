"""Engines that an administrator builds for other users, and the receipts that must not count."""

import os
import shutil
from pathlib import Path

import pytest
from support import defnet, refusal

from defnet_deploy import DefnetError, Segmenter

pytest.importorskip("tensorrt_rtx")
from stand_ins.engine import Runtime

EXPORT = "export", "--fp16", "--shared"
STRANGER = 54321


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DEFNET_SHARED_ENGINES", str(shared := tmp_path / "site" / "engines"))
    return shared


def why_refused():
    with pytest.raises(DefnetError, match="built no engine") as error:
        Segmenter(backend="tensorrt")
    return str(error.value)


@pytest.mark.stand_in
def test_a_shared_engine_is_loaded_only_while_no_stranger_could_have_vouched_for_it(folder, monkeypatch):
    Runtime.install()
    defnet(*EXPORT, umask=0o077)
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()
    assert {path.stat().st_mode & 0o777 for path in folder.iterdir()} == {0o644}
    assert {path.stat().st_mode & 0o777 for path in (folder, folder.parent)} == {0o755}
    receipts = list(folder.glob("*.json"))

    for paths, mode in ((receipts, 0o664), ([folder], 0o1777), ([folder.parent], 0o757)):
        for path in paths:
            path.chmod(mode)
        assert "other users can write to" in why_refused()
        for path in paths:
            path.chmod(0o755)
    if os.geteuid() == 0:  # Only root can give files away.
        for paths in (receipts, [folder], [folder.parent]):
            for path in paths:
                shutil.chown(path, STRANGER)
            assert f"belongs to user {STRANGER}" in why_refused()
            for path in paths:
                shutil.chown(path, 0)

    def closed_engines(path, read_bytes=Path.read_bytes):  # No mode would stop root.
        if path.suffix == ".engine":
            raise PermissionError(13, "Permission denied", str(path))
        return read_bytes(path)

    with monkeypatch.context() as other_user:
        other_user.setattr(Path, "read_bytes", closed_engines)
        assert f"no permission to read {folder}" in why_refused()
    assert not Runtime.shapes

    folder.parent.chmod(0o1777)
    Segmenter(backend="tensorrt").close()
    assert Runtime.shapes
    for receipt in receipts:
        receipt.symlink_to(receipt.rename(folder.parent / receipt.name))
    assert "is a link" in why_refused()


def test_export_says_when_others_could_not_trust_or_reach_the_engines(folder, tmp_path):
    folder.mkdir(parents=True)
    folder.parent.chmod(0o755)
    folder.chmod(0o775)
    assert f"other users can write to {folder}." in refusal(*EXPORT)
    assert not any(folder.iterdir())
    folder.chmod(0o755)
    assert "needs --fp16" in refusal("export", "--shared")
    # pytest keeps its folders private.
    closed = next(path for path in reversed((tmp_path, *tmp_path.parents)) if not path.stat().st_mode & 0o001)
    assert f"cannot reach the engines: {closed} is closed" in defnet(*EXPORT, "landmarks")
