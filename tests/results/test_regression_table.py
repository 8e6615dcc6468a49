"""Regression tables, and saving every kind of fit."""

import json
import zipfile
from html.parser import HTMLParser

import docx
import numpy as np
import polars as pl
import pytest
from conftest import LOG_PAIR

import remtide as rt

HOSTILE = "<b>a_b</b> & $x$ 5% [1] | *c* \\input{x} \N{MULTIPLICATION SIGN}"


@pytest.fixture(scope="module")
def fits(plain):
    return rt.fit(plain, 'inertia(scaling="log", window=10)'), rt.fit(plain, LOG_PAIR, errors="robust")


def cells(table, term):
    """The two lines of a term's row, for each fit."""
    frame = table.table()
    at = frame["term"].index_of(term)
    return list(zip(frame.row(at)[1:], frame.row(at + 1)[1:], strict=True))


def test_the_cells_are_the_fits_own_numbers(fits):
    row = fits[1].table(0.9).filter(term="reciprocity").row(0, named=True)
    stars = "*" * sum(row["p_value"] < limit for limit in (0.05, 0.01, 0.001))
    assert cells(rt.regression_table(*fits, stars=True), "reciprocity") == [
        ("", ""),
        (f"{row['estimate']:.3f}{stars}", f"({row['std_error']:.3f})"),
    ]
    ratios = rt.regression_table(*fits, rate_ratios=True, level=0.9, digits=2)
    estimate, lower, upper = np.exp([row["estimate"], row["lower"], row["upper"]])
    assert cells(ratios, "reciprocity")[1] == (f"{estimate:.2f}", f"[{lower:.2f}, {upper:.2f}]")
    assert "baseline" not in ratios.table()["term"] and "90% intervals" in ratios.summary()
    measures = {row[0]: row[1:] for row in ratios.table().rows()}
    assert measures["Events"] == ("599", "599") and measures["Errors"] == (fits[0].errors, "robust")
    assert measures["AIC"] == tuple(f"{each.aic:,.1f}" for each in fits)


def test_terms_that_differ_in_their_options_do_not_share_a_row(plain, fits):
    other = rt.fit(plain, 'inertia(scaling="std")')
    table = rt.regression_table(fits[0], other, labels={"inertia(scaling='std')": "Standardised", "Events": "N"})
    terms = [term for term in table.table()["term"] if term]
    assert terms[:3] == ["Standardised", "baseline", 'inertia(scaling="log", window=10)'] and "N" in terms


def test_a_small_coefficient_is_not_shown_as_zero(plain):
    actors = pl.DataFrame({"actor": plain.actors, "income": np.arange(len(plain.actors)) * 1e5})
    ((_, error),) = cells(
        rt.regression_table(rt.fit(rt.read_events(plain.table(), actors=actors), 'send("income")')), "send_income"
    )
    assert float(error.strip("()")) > 0


def test_users_text_stays_text_in_every_format(fits, tmp_path):
    table = rt.regression_table(*fits, labels={"inertia": HOSTILE}, names=["a&b", "=1"], caption=HOSTILE, stars=True)
    for suffix in ("tex", "docx", "html", "md"):
        table.save(tmp_path / f"table.{suffix}")
    words = docx.Document(tmp_path / "table.docx").tables[0]
    assert words.cell(1, 0).text == HOSTILE and words.cell(0, 1).text == "a&b"
    assert f"{fits[0].coef[1]:.3f}" in words.cell(1, 1).text

    texts, tags = [], set()
    parser = HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.feed((tmp_path / "table.html").read_text("utf-8"))
    assert texts.count(HOSTILE) == 2 and not tags & {"b", "script", "link"}
    assert "<b>" not in table._repr_html_()

    latex = (tmp_path / "table.tex").read_text("utf-8")
    assert r"a\_b" in latex and r"\& \$x\$ 5\% {[}1{]}" in latex and r"\input" not in latex and latex.isascii()
    lines = [line for line in (tmp_path / "table.md").read_text("utf-8").splitlines() if line.startswith("|")]
    assert {line.replace(r"\|", "").count("|") for line in lines} == {4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": {"inertai": "x"}}, "inertai.*inertia"),
        ({"names": ["a"]}, "each of the 2 fits"),
        ({"names": ["a", "a"]}, "a name of its own"),
        ({"digits": -1}, "digits"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_options_are_named(fits, options, message):
    with pytest.raises(rt.RemtideError, match=message):
        rt.regression_table(*fits, **options)


KINDS = {
    "bayes": lambda events: rt.fit_bayes(
        events, LOG_PAIR, rt.Prior(slab=np.inf), 1, draws=100, tune=100, chains=2, random="sender"
    ),
    "lasso": lambda events: rt.fit_lasso(events, "inertia() + smooth(reciprocity())", mix=0.5),
    "lasso of messages": lambda events: rt.fit_lasso(events, "inertia() + outdegreeSender()", model="multicast"),
    "lasso without terms of senders": lambda events: rt.fit_lasso(events, "inertia()", model="multicast"),
    "dynamic": lambda events: rt.fit_dynamic(events, LOG_PAIR, 50),
    "curve": lambda events: rt.fit(events, 'smooth(inertia()) + reciprocity(half_life="estimate")'),
}


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=[pytest.mark.slow] * (kind == "bayes")) for kind in KINDS])
def test_every_kind_of_fit_is_saved_whole_and_makes_the_same_table(plain, kind, run, tmp_path):
    fit = KINDS[kind](plain)
    fit.save(tmp_path / "fit.remtide")
    loaded = rt.load(tmp_path / "fit.remtide")
    assert type(loaded) is type(fit) and loaded.summary() == fit.summary()
    assert loaded.predict().equals(fit.predict())
    code, printed, _ = run("table", tmp_path / "fit.remtide", "--stars", "--label", "Actors=People", "--json")
    assert code == 0
    assert json.loads(printed) == rt.regression_table(fit, stars=True, labels={"Actors": "People"}).table().to_dicts()
    if "lasso " in kind:
        assert loaded.sending.terms[0] == "baseline"


def test_a_damaged_path_is_refused(plain, tmp_path):
    rt.fit_lasso(plain, "inertia()").save(tmp_path / "good.remtide")
    with zipfile.ZipFile(tmp_path / "good.remtide") as good, zipfile.ZipFile(tmp_path / "bad.remtide", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read("path/scales.npy" if name == "path/held_out.npy" else name))
    with pytest.raises(rt.RemtideError, match="damaged"):
        rt.load(tmp_path / "bad.remtide")


def test_the_commands_of_saved_fits(plain, run, tmp_path):
    rt.fit_lasso(plain, LOG_PAIR).save(model := tmp_path / "lasso.remtide")
    assert run("report", model, "--out", tmp_path / "out")[0] == 0
    label = 'inertia(scaling="log", window=10)=a=b'
    assert run("table", tmp_path / "out", "--label", label, "--out", tmp_path / "t.md")[0] == 0
    assert "| a=b |" in (tmp_path / "t.md").read_text("utf-8")
    assert json.loads(run("check", model, "--json")[1])["verdict"] == rt.load(model).diagnose().verdict
    for arguments, message in [
        (["table", model, "--out", tmp_path / "t.md"], "--overwrite"),
        (["table", model, "--out", tmp_path / "t.pdf"], ".docx"),
        (["table", model, "--label", "inertia"], "TERM=WORDS"),
        (["update", model, tmp_path / "t.md"], "cannot take in later events"),
        (["report", model, "--out", tmp_path / "other", "--forecast", 1], "no batches"),
    ]:
        code, _, errors = run(*arguments)
        assert code == 1 and message in errors
