"""Work that cannot fit is refused in time, under whatever limit the process has."""

import sys
import tracemalloc

import numpy as np
import polars as pl
import psutil
import pytest

import remtide as rt
from remtide.prediction import network_statistics
from remtide.support import limits, memory

GIGABYTE = 10**9


@pytest.fixture
def free(monkeypatch):
    """Pretend that so many bytes are free."""
    return lambda size: monkeypatch.setattr(limits, "free_memory", lambda: (size, "here"))


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Lay out the files of control groups."""
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content)

    return write


def test_the_limit_of_a_group_above_this_one_counts_and_cached_files_do_not(groups):
    stat = "anon 5\ninactive_file 2000\nactive_file 1000\n"
    groups(
        {"own": "0::/job/step\n", "job/memory.max": "50000\n", "job/memory.current": "20000\n", "job/memory.stat": stat}
    )
    groups({"job/step/memory.max": "max\n", "job/step/memory.current": "10\n", "job/step/memory.stat": stat})
    assert memory.free_memory() == (33000, "in this container or job")


def test_a_container_with_the_older_groups_sees_only_its_own(groups):
    files = {"limit_in_bytes": "50000", "usage_in_bytes": "20000", "stat": "total_inactive_file 500"}
    groups(
        {"own": "5:cpu:/x\n4:memory:/docker/abc\n", **{f"memory/memory.{name}": text for name, text in files.items()}}
    )
    assert memory.free_memory()[0] == 30500


@pytest.mark.parametrize("names", [{"MEM_PER_NODE": 2}, {"MEM_PER_CPU": 1, "CPUS_ON_NODE": 2}])
def test_a_slurm_job_that_is_full(names, monkeypatch):
    for name, value in names.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert memory.free_memory() == (0, "in this Slurm job")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_ulimit(monkeypatch):
    import resource

    limit = psutil.Process().memory_info().vms + GIGABYTE // 10
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (limit if kind == resource.RLIMIT_AS else -1, -1))
    size, where = memory.free_memory()
    assert size == pytest.approx(GIGABYTE / 10, rel=0.3) and "ulimit" in where


def newsletter(readers):
    chat = pl.DataFrame({"time": [1.0, 2.0, 9.0], "sender": ["1", "2", "1"], "receiver": ["2", "1", "3"]})
    mailing = pl.DataFrame({"time": 5.0, "sender": "news", "receiver": np.arange(readers).astype(str)})
    return rt.read_events(pl.concat([chat, mailing]))


@pytest.mark.parametrize("term", ["isp()", "isp(window=1)", "isp(half_life=2, unique=True)"])
def test_a_hub_in_small_data_is_refused_at_once_and_named(term, free):
    free(6 * GIGABYTE)
    with pytest.raises(rt.RemtideError, match=r"81,000,000 pairs.*6\.0 GB is free here.*events of 'news'") as refusal:
        rt.fit(newsletter(9000), term)
    assert "window" not in str(refusal.value).partition("free")[2]


def test_a_hub_that_joins_no_pairs_is_let_through(free):
    free(GIGABYTE)
    assert rt.poisson_table(newsletter(9000), "otp()", controls=1).height


def test_much_memory_is_announced(free, capsys, monkeypatch):
    monkeypatch.delenv("REMTIDE_QUIET", raising=False)
    free(100 * GIGABYTE)
    limits.require_memory(7.2 * GIGABYTE, "This test", "")
    assert "This test will take about 7 GB" in capsys.readouterr().err


def test_sampling_is_advised_only_where_it_would_work(free):
    free(GIGABYTE)
    frame = {"time": [1, 2, 3], "sender": [0, 1, 2], "receiver": [1, 2, 0]}
    events = rt.read_events(frame, actors={"actor": range(9000), "team": np.arange(9000) % 2})
    for formula, model, advised in [
        ('outdegreeSender():same("team")', "tie", True),
        ('outdegreeSender():same("team")', "actor", False),
        ('outdegreeSender():same("team", scaling="std")', "tie", False),
    ]:
        with pytest.raises(rt.RemtideError, match="does not split") as refusal:
            rt.fit(events, formula, model=model)
        assert ("controls=" in str(refusal.value)) == advised
    with pytest.raises(rt.RemtideError, match="A table of") as refusal:
        rt.poisson_table(events, "inertia()", timing="ordinal")
    assert "compact" not in str(refusal.value)


def test_goodness_of_fit_counts_the_copy_that_each_thread_simulates_on(monkeypatch):
    events = rt.simulate('same("team")', [-6.0, 0.5], {"actor": range(300), "team": np.arange(300) % 2}, 1, 1)
    fit = rt.fit(events, 'same("team")', errors="model")
    sizes = {}
    monkeypatch.setenv("REMTIDE_THREADS", "2")
    monkeypatch.setattr(limits, "require_memory", lambda size, what, way_out: sizes.update({what[:10]: size}))
    tracemalloc.start()
    try:
        fit.goodness_of_fit(4, 1, most=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.5 < (sizes['same("team'] + sizes["Simulating"]) / peak < 2


def test_closed_triads_are_the_same_in_blocks(plain, monkeypatch):
    histories = [plain.records[:60], plain.records[60:200]]
    whole = network_statistics.network_statistics(plain, histories)
    monkeypatch.setattr(network_statistics, "_PATHS_AT_ONCE", 7)
    np.testing.assert_array_equal(network_statistics.network_statistics(plain, histories), whole)


def test_a_scanned_file_is_mapped_without_reserving_memory(tmp_path):
    (tmp_path / "e.csv").write_text("time,from,to\n1,a,b\n2,b,a\n")
    if sys.platform != "linux":
        pytest.skip("the kind of a mapping is read from /proc")
    address = rt.scan_events(tmp_path / "e.csv").records
    with open("/proc/self/maps") as maps:
        (mapping,) = (line for line in maps if line.startswith(f"{address.ctypes.data:x}-"))
    assert mapping.split()[1] == "rw-s"
