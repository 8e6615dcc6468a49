"""A job says once what it will cost, and shows one bar. The clock is stepped by hand, so no test waits or is timed."""

import re
import sys
import types

import pytest

from remtide.support import displays, progress


class Ticks:
    """Stands in for the event that ends a job. Each wait lets one second of the job go by, and then does its work."""

    def __init__(self, monkeypatch, seconds, work=lambda second: None):
        self.now = 0
        self._seconds = seconds
        self._work = work
        monkeypatch.setattr(progress, "time", types.SimpleNamespace(monotonic=lambda: self.now))

    def wait(self, timeout):
        self.now += 1
        self._work(self.now)
        return self.now > self._seconds


def three_passes(monkeypatch, seconds=120):
    """Each pass knows only its own length, and that one more is likely."""
    job = progress._Job()

    def work(second):
        length = seconds // 3
        if second % length == 1:
            job.stages[:] = [progress._Stage("A pass", length, 1.0, job.elapsed)]
        job.stages[0].done += 1

    job.has_ended = Ticks(monkeypatch, seconds, work)
    job.show()


@pytest.fixture(autouse=True)
def speaking(monkeypatch):
    monkeypatch.delenv("REMTIDE_QUIET", raising=False)


def test_a_log_gets_the_cost_once_and_a_line_now_and_then(monkeypatch, capsys):
    three_passes(monkeypatch)
    first, *later = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"remtide: this will take roughly \d+ seconds and [\d,.]+ [MG]B\.", first)
    shares = [int(re.search(r"A pass; (\d+)% of the job is done", line)[1]) for line in later]
    assert 3 <= len(shares) <= 6 and shares == sorted(shares) and shares[-1] < 100


def test_a_short_job_says_nothing(monkeypatch, capsys):
    three_passes(monkeypatch, 6)
    assert not capsys.readouterr().err


def test_work_that_cannot_report_is_not_silent(monkeypatch, capsys):
    progress._Job(has_ended=Ticks(monkeypatch, 30)).show()
    assert capsys.readouterr().err == "remtide: Working; 20 seconds so far.\n"


def test_compiling_does_not_count(monkeypatch, capsys):
    progress._Job(has_ended=Ticks(monkeypatch, 60), compiling=1).show()
    assert not capsys.readouterr().err


def test_a_notebook_gets_one_bar_that_never_goes_back(monkeypatch):
    shown = []
    handle = types.SimpleNamespace(update=lambda content, raw: shown.append(content["text/html"]))
    handles = [handle]
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=lambda *_, **__: handles.pop()))
    three_passes(monkeypatch)
    shares = [float(re.search(r'<progress value="(.*?)"', each)[1]) for each in shown[:-1]]
    assert shares == sorted(shares) and shares[-1] > 0.7 and shown[-1] == ""


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "new_display", lambda say: displays._OnTerminal())
    three_passes(monkeypatch, 12)
    assert re.search(r"A pass.*%.*so far", capsys.readouterr().err)


def test_stages_belong_to_the_job_that_is_under_way():
    with progress.job():
        job = progress._job
        for _ in progress.track(range(2), "Outer", 2):
            labels = [[stage.label for stage in job.stages] for _ in progress.track(range(1), "Inner", 1)]
    assert labels == [["Outer", "Inner"]] and not job.stages and progress._job is None


def test_a_first_guess_that_was_far_too_short_does_not_hold_the_bar_at_its_end(monkeypatch, capsys):
    job = progress._Job(planned_end=4.0)

    def work(second):
        if second == 6:
            job.stages.append(progress._Stage("A pass", 100, 0.0, 0.0, done=1))

    job.has_ended = Ticks(monkeypatch, 25, work)
    job.show()
    assert int(re.search(r"(\d+)% of the job", capsys.readouterr().err)[1]) < 10
