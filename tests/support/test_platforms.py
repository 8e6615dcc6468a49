"""Read-only containers, forked pools, other shells and other scripts."""

import io
import multiprocessing
import os
import subprocess
import sys

import pytest
from conftest import DATA
from matplotlib.text import Text

import remtide as rt
from remtide.cli import main
from remtide.effects.formula import parse_formula
from remtide.report import fonts
from remtide.support.executors import executor_map
from remtide.support.progress import notice_once

KERNEL = """
from remtide.support.compiling import kernel

@kernel
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""


def run_kernel(folder, **environment):
    """What a small kernel prints in a process of its own, and what is said beside it."""
    inherited = {name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "REMTIDE_QUIET")}
    done = subprocess.run(
        [sys.executable, folder / "small.py"], env=inherited | environment, capture_output=True, text=True
    )
    return done.stdout.strip(), done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their caches elsewhere")
def test_without_a_folder_for_the_cache_it_runs_and_says_how_to_keep_it(tmp_path):
    (tmp_path / "small.py").write_text(KERNEL)
    # A file in a folder's place stops even an administrator.
    (tmp_path / "__pycache__").touch()
    printed, said = run_kernel(tmp_path, XDG_CACHE_HOME=str(tmp_path / "__pycache__"))
    assert printed == "42 0" and "NUMBA_CACHE_DIR" in said and "Traceback" not in said


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_rebuilt(suffix, tmp_path):
    (tmp_path / "small.py").write_text(KERNEL)
    assert run_kernel(tmp_path) == ("42 0", "")
    (path,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    content = path.read_bytes()
    path.write_bytes(content[:100] + bytes(200) + content[300:])
    printed, said = run_kernel(tmp_path)
    assert printed == "42 0" and "damaged" in said
    assert run_kernel(tmp_path) == ("42 1", "")


def read_and_fit(_):
    return rt.fit(rt.read_events(DATA / "plain_events.csv"), "inertia()").coef


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")
def test_a_forked_pool_fails_at_once_with_the_way_out(plain):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for function, argument in ((read_and_fit, None), (rt.fit, plain), (rt.Events.table, plain)):
            with pytest.raises(rt.RemtideError, match=r'get_context\("spawn"\)'):
                pool.map_async(function, [argument]).get(60)


def test_a_dask_scheduler_without_remtide_is_named():
    class Client:
        submit = scheduler_info = None

        def run_on_scheduler(self, function):
            return False

        def run(self, function, on_error):
            return {"the worker": function()}

    with pytest.raises(rt.RemtideError, match=r"not installed on the scheduler\. "):
        list(executor_map(Client(), abs, [1]))


OVERLAPPING = """
import threading, numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
from remtide.support.parallel import serial_blas

first_in, second_in, first_out = (threading.Event() for _ in range(3))

def show():
    print(*(library["num_threads"] for library in threadpoolctl.threadpool_info()))

def first():
    with serial_blas():
        show()
        first_in.set()
        second_in.wait()
    first_out.set()

def second():
    first_in.wait()
    with serial_blas():
        second_in.set()
        first_out.wait()

show()
with ThreadPoolExecutor(2) as pool:
    [future.result() for future in [pool.submit(first), pool.submit(second)]]
    show()
"""


def test_overlapping_fits_leave_the_threads_of_blas_as_they_were():
    """It takes a process of its own, as the thread that first sets the number keeps control of it."""
    before, meanwhile, after = subprocess.check_output([sys.executable, "-c", OVERLAPPING], text=True).splitlines()
    assert after == before and set(meanwhile.split()) <= {"1"}


@pytest.mark.parametrize(
    "formula",
    [
        'inertia(scaling="log", window="14d") + reciprocity(half_life="1.5h"):send("age")',
        'inertia(window=("1d", "2w"), type="e-mail") + otp(window = ("30m","1mo"), unique=True)',
        'same("job title") + send("class") + receive("2nd.lang", categorical=TRUE) + tie(variable="in")',
        'offset(inertia(window="7d")) + (send("x") + receive("x")):inertia(window=(0, 2.5e3))',
        'inertia(type="a:b", window=c("1d", "7d")) + offset(inertia:reciprocity)',
    ],
)
def test_a_formula_means_the_same_after_a_shell_has_changed_its_quotes(formula):
    for received in (formula.replace('"', ""), f"'{formula}'", f"'{formula.replace(chr(34), '')}'"):
        assert parse_formula(received) == parse_formula(formula)


def test_redirected_output_is_utf_8(tmp_path, monkeypatch):
    (tmp_path / "e.csv").write_text("time,from,to\n1,田中,Łukasz\n2,Łukasz,田中\n", "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    main(["describe", str(tmp_path / "e.csv")])
    assert "田中" in sys.stdout.buffer.getvalue().decode("utf-8")


def fit_with_levels(*levels):
    frame = {"time": range(12), "from": list("abc") * 4, "to": list("bca") * 4}
    events = rt.read_events(frame, actors={"actor": list("abc"), "team": ["A", *levels]})
    return rt.fit(events, 'send("team")', errors="model")


@pytest.mark.filterwarnings("error:Glyph")
def test_letters_come_from_any_font_that_has_them_or_the_user_is_told(monkeypatch, capsys):
    monkeypatch.delenv("REMTIDE_QUIET", raising=False)
    notice_once.cache_clear()
    # Of the fonts that come with matplotlib only the monospaced one has the first letter, and none has the second.
    monkeypatch.setattr(
        fonts, "_installed", lambda: [font for font in fonts.font_manager.fontManager.ttflist if "DejaVu" in font.name]
    )
    fonts._family_with.cache_clear()
    figure = fit_with_levels("⌓", "田").plot()
    figure.png()
    fonts._family_with.cache_clear()
    families = {text.get_text(): text.get_fontfamily() for text in figure.findobj(Text) if "team" in text.get_text()}
    assert families == {"send_team[⌓]": ["sans-serif", "DejaVu Sans Mono"], "send_team[\\u7530]": ["sans-serif"]}
    assert "Install a font" in capsys.readouterr().err


def test_direction_overrides_are_shown_escaped():
    fit = fit_with_levels("x\u202ey", "z\u2067")
    labels = " ".join(text.get_text() for text in fit.plot().findobj(Text))
    for shown in (str(fit), fit._repr_html_(), labels):
        assert "x\\u202ey" in shown and not {"\u202e", "\u2067"} & set(shown)
