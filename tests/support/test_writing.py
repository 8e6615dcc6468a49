"""Results appear whole or not at all, and nothing that fails on the way costs the fit."""

import errno
import os
import stat
from contextlib import contextmanager

import pytest
from conftest import DATA, LOG_PAIR

import remtide as rt
from remtide.cli import main
from remtide.results import fit_simulations
from remtide.support.writing import Replacement

resource = pytest.importorskip("resource")


@contextmanager
def full_disk(room=300):
    """No file can grow past this many bytes, so writes fail part of the way through."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


WRITERS = {
    "model.remtide": lambda fit, path: fit.save(path),
    "table.csv": lambda fit, path: rt.export(fit.events, LOG_PAIR, path, end=9, overwrite=True),
    "table.parquet": lambda fit, path: rt.export(fit.events, LOG_PAIR, path, end=9, overwrite=True),
    "counts.svg": lambda fit, path: fit.plot_counts().savefig(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_is_one_message_and_leaves_the_old_file(name, learned, tmp_path):
    WRITERS[name](learned, tmp_path / name)
    before = contents(tmp_path)
    for path in (tmp_path / name, tmp_path / "new" / "folder" / name):
        with pytest.raises(rt.RemtideError, match=rf"^Cannot write .*{name}: [^\n]*too large[^\n]*$"), full_disk():
            WRITERS[name](learned, path)
    assert contents(tmp_path) == before


def test_a_full_temporary_folder_is_named():
    with pytest.raises(rt.RemtideError, match="TMPDIR"), full_disk():
        rt.scan_events(DATA / "plain_events.csv")


@pytest.mark.parametrize("locked", ["a", "b", "stale"])
def test_a_locked_file_is_named_and_all_the_old_ones_stay(locked, tmp_path, monkeypatch):
    for name in ("a", "b", "stale"):
        (tmp_path / name).write_text("old")
    before, replace = contents(tmp_path), os.replace

    def as_on_windows(source, destination):
        if tmp_path / locked in (source, destination):
            raise PermissionError(errno.EACCES, "Permission denied")
        replace(source, destination)

    def write():
        with Replacement() as files:
            for name in ("new", "a", "b"):
                files.write(tmp_path / name, b"new")
            files.remove(tmp_path / "stale")

    with monkeypatch.context() as patched:
        patched.setattr(os, "replace", as_on_windows)
        with pytest.raises(rt.RemtideError, match=rf"Cannot write .*{locked}: .*another program has it open"):
            write()
    assert contents(tmp_path) == before
    write()
    assert contents(tmp_path) == dict.fromkeys(["new", "a", "b"], b"new")


@pytest.mark.slow
def test_a_report_is_all_old_or_all_new_with_the_permissions_of_its_folder(learned, plain, tmp_path):
    mask = os.umask(0o002)
    try:
        rt.write_report(rt.fit(plain, "inertia()"), tmp_path)
    finally:
        os.umask(mask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o664}
    before = contents(tmp_path)
    with pytest.raises(rt.RemtideError, match="Nothing was changed"), full_disk(20_000):
        rt.write_report(learned, tmp_path, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_a_part_that_cannot_be_made_costs_nothing_else(learned, tmp_path, monkeypatch):
    def out_of_memory(*arguments):
        raise MemoryError

    monkeypatch.setattr(fit_simulations, "goodness_of_fit", out_of_memory)
    monkeypatch.setattr(rt.DynamicFit, "plot", lambda self: 1 / 0)
    page = rt.write_report(learned, tmp_path).read_text()
    assert "simulated networks could not be made: The memory ran out" in page
    assert "effects.png could not be made" in page
    assert {"states.csv", "counts.png"} <= contents(tmp_path).keys()
    assert rt.load(tmp_path / "model.remtide").states().equals(learned.states())


@pytest.mark.slow
def test_a_forecast_that_is_refused_does_not_cost_the_fit(tmp_path, capsys):
    command = ["fit", str(DATA / "plain_events.csv"), "--formula", "inertia()", "--batch", "50", "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="1"):
        main([*command, "--model", "receiver", "--forecast", "2"])
    assert "The fit is complete, but the forecast could not be made" in capsys.readouterr().err
    assert rt.load(tmp_path / "model.remtide").terms == ["inertia"]
