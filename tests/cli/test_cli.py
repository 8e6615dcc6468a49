"""The command line, and the report that it writes."""

import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import polars as pl
import pytest
from browser import in_a_browser
from conftest import DATA, ROOT

import remtide as rt
from remtide.cli import main

PLAIN = DATA / "plain_events.csv"
HOSTILE = ["<script>document.title='run'</script>", "$x^$", "=1+1", "[bold]", "\x1b[31m"]


@pytest.mark.slow
def test_the_example_recovers_its_truth(run, tmp_path):
    sys.path.insert(0, str(ROOT / "examples"))
    from make_example import TRUTH, simulate

    assert simulate().equals(rt.example_events().table())
    code, printed, _ = run("example", "--out", tmp_path, "--json")
    assert code == 0
    states = pl.read_csv(tmp_path / "states.csv")
    assert ((states["lower"].to_numpy() < TRUTH.ravel()) & (states["upper"].to_numpy() > TRUTH.ravel())).mean() > 0.85
    assert "It jumps down at 2024-04-22" in json.loads(printed)["sentences"][2]
    assert pl.read_csv(tmp_path / "forecast.csv").height == 4
    assert (tmp_path / "counts.png").read_bytes()[:4] == (tmp_path / "effects.png").read_bytes()[:4] == b"\x89PNG"


@pytest.mark.slow
def test_results_are_not_overwritten_unasked(run, tmp_path):
    (tmp_path / "forecast.csv").write_text("mine")
    (tmp_path / "notes.txt").write_text("mine")
    code, _, errors = run("fit", PLAIN, "--out", tmp_path)
    assert (code, (tmp_path / "forecast.csv").read_text()) == (1, "mine")
    assert "--overwrite" in errors
    assert run("fit", PLAIN, "--static", "--out", tmp_path, "--overwrite")[0] == 0
    assert not (tmp_path / "forecast.csv").exists()
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_json_is_all_that_is_printed(run):
    code, printed, errors = run("fit", PLAIN, "--json")
    found = json.loads(printed)
    assert code == 0 and "no --formula" in errors
    expected = rt.fit(rt.read_events(PLAIN))
    assert found["formula"] == expected.formula
    assert [row["estimate"] for row in found["static"]["estimates"]] == expected.coef.tolist()
    assert json.loads(run("describe", PLAIN, "--json")[1])["events"] == 600
    assert len(json.loads(run("effects", "--json")[1])) == rt.list_effects().height


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["fit", "nowhere.csv"], 1, "no file 'nowhere.csv'"),
        (["fit", PLAIN, "--sender", "frm"], 1, "no column 'frm'"),
        (["fit", PLAIN, "--formula", "inertai()"], 1, "Did you mean 'inertia'"),
        (["fit", PLAIN, "--batch", "1d"], 1, "--time-unit"),
        (["fit", PLAIN, "--batch", "1", "--discount", "0.9"], 1, "In batch 1"),
        (["fit", PLAIN, "--batch", "50", "--forecast", "0"], 1, "--forecast must be"),
        (["fit", PLAIN, "--static", "--batch", "5"], 1, "no batches"),
        (["fit", PLAIN, "--bacth", "5"], 2, "--bacth"),
        (["fit"], 2, "FILES"),
        (["fitt"], 2, "fitt"),
        (["update", PLAIN, PLAIN], 1, "not a saved remtide model"),
        (["export", PLAIN], 1, "--out"),
        (["simulate", "--formula", "1"], 1, "--coef"),
    ],
)
def test_errors_are_one_message_and_an_exit_code(run, arguments, code, message):
    found, printed, errors = run(*arguments)
    assert (found, printed) == (code, "")
    assert message in errors.splitlines()[-1]


@pytest.mark.parametrize(
    "command",
    [
        "",
        "fit",
        "describe",
        "effects",
        "simulate",
        "backtest",
        "update",
        "export",
        "example",
        "table",
        "check",
        "report",
    ],
)
def test_help_has_examples(run, command):
    code, printed, _ = run(*command.split(), "--help")
    assert code == 0
    assert re.search(r"For\s+example:.*remtide \w", printed, re.DOTALL)


def test_simulate_fit_update_backtest_and_export(run, tmp_path):
    options = ["--formula", 'inertia(scaling="log", window=5)']
    assert (
        run("simulate", *options, "--coef", "-3,0.4", "--actors", 10, "--end", 200, "--out", tmp_path / "e.csv")[0] == 0
    )
    table = pl.read_csv(tmp_path / "e.csv")
    table[:700].write_csv(tmp_path / "a.csv")
    table[700:].write_csv(tmp_path / "b.csv")
    paper, model = [*options, "--batch", 20, "--start", 0, "--discount", 0.9], tmp_path / "out" / "model.remtide"
    assert run("fit", tmp_path / "a.csv", *paper, "--out", tmp_path / "out")[0] == 0
    updated = json.loads(run("update", model, tmp_path / "b.csv", "--json")[1])
    whole = json.loads(run("fit", tmp_path / "a.csv", tmp_path / "b.csv", *paper, "--json")[1])
    assert [row["estimate"] for row in updated["states"]] == pytest.approx([row["estimate"] for row in whole["states"]])
    assert run("update", model, tmp_path / "b.csv")[0] == 1
    assert len(rt.load(model).events) == table.height
    assert "naive" in run("backtest", model, "--draws", 20, "--out", tmp_path / "bt")[1]
    assert run("simulate", model)[1].startswith("time,sender,receiver\n")
    export = ["export", tmp_path / "e.csv", "--controls", 2, "--out", tmp_path / "t.csv", "--json", "--overwrite"]
    assert json.loads(run(*export, "--formula", "inertia()")[1])["rows"] == 3 * table.height - 3
    assert "burn-in" in run(*export)[2]


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("hostile"), ["!first", *HOSTILE]
    events = rt.simulate("1", [-1.0], names, 60.0, 1).table()
    events.write_csv(folder / "$e^$.csv")
    pl.DataFrame({"actor": names, "team": names}).write_csv(folder / "actors.csv")
    arguments = [folder / "$e^$.csv", "--actors", folder / "actors.csv", "--formula", 'send("team")']
    main(list(map(str, ["fit", *arguments, "--batch", 10, "--forecast", 1, "--draws", 20, "--out", folder / "out"])))
    return folder, arguments


def test_users_text_stays_text(run, hostile):
    folder, arguments = hostile
    printed = run("describe", arguments[0])[1] + run("fit", *arguments, "--static", "--out", folder / "static")[1]
    assert "[bold]" in printed and "\x1b" not in printed
    assert run("export", *arguments, "--out", folder / "t.csv", "--controls", 1)[0] == 0
    assert "'=1+1" in pl.read_csv(folder / "t.csv")["sender"]
    assert "=1+1" in rt.read_events(folder / "t.csv").actors
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((folder / "out" / "report.html").read_text("utf-8"))
    assert not {"script", "link", "a"} & {tag for tag, _ in tags}
    assert all(attributes["src"].startswith("data:") for tag, attributes in tags if tag == "img")
    assert "<script>" not in rt.load(folder / "out" / "model.remtide")._repr_html_()


def test_the_page_in_a_browser(hostile, tmp_path):
    found = in_a_browser(hostile[0] / "out" / "report.html", tmp_path)
    assert found["title"] == "Relational event model of $e^$.csv"
    for words in ("<script>", "multiplies the rate", "Forecast of 1 batch", "remtide fit"):
        assert words in found["unfolded"]


@pytest.mark.slow
def test_every_figure_draws(learned, plain):
    from matplotlib.figure import Figure

    office = rt.fit_dynamic(rt.example_events().between("2024-01-01", "2024-01-15").during_hours(9, 17), "1", "1h")
    figures = [learned.plot(kind) for kind in ("smoothed", "predicted", "batch")]
    figures += [learned.plot_counts(), learned.forecast(2, 20).plot(), learned.backtest(26, 2, draws=10).plot()]
    figures += [
        learned.goodness_of_fit(10).plot(),
        rt.fit(plain, "inertia()").plot(),
        rt.fit_lasso(plain, "inertia() + otp()").plot(),
    ]
    assert all(isinstance(figure, Figure) and figure._repr_png_()[:4] == b"\x89PNG" for figure in figures)
    axes = office.plot().axes[0]
    assert axes.get_xlim() == (0, 14 * 8)
    assert axes.get_xticklabels()[0].get_text() == "01 Jan 2024\n09:00"


@pytest.mark.slow
def test_the_process_that_compiles_ahead_runs_to_its_end():
    done = subprocess.run([sys.executable, "-m", "remtide.cli.compiling_ahead"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
