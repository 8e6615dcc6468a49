"""Against values from remstats, remstimate, goldfish and survival::clogit, and from Perry and Wolfe."""

import json
import runpy

import numpy as np
import polars as pl
import pytest
from conftest import DATA, ROOT, reference_events, study_file

import remtide as rt

FITS = json.loads((DATA / "fits.json").read_text())
TUTORIAL = 'inertia(scaling="std") + reciprocity(scaling="std") + send("extraversion")'
ENRON = ("outdegreeSender", "indegreeSender", "outdegreeReceiver", "indegreeReceiver", "inertia", "reciprocity")


@pytest.mark.parametrize(("kind", "columns"), [("directed", 178), ("undirected", 73)])
@pytest.mark.parametrize("together", [False, True])
def test_every_reference_column(kind, columns, together):
    expected = pl.read_csv(DATA / f"small_statistics_{kind}.csv.gz", infer_schema_length=None)
    expected = expected.rename(lambda name: name.replace('""', '"'))
    events, terms = reference_events("small", weighted=True, directed=kind == "directed"), expected.columns[3:]
    assert len(terms) == columns
    for some in [terms] if together else [[term] for term in terms]:
        found = rt.statistics(events, " + ".join(some))
        assert found[:, :3].equals(expected[:, :3])
        np.testing.assert_allclose(
            found[:, 3:].to_numpy(), expected[some].to_numpy(), atol=1e-8, rtol=0, err_msg=some[0]
        )


@pytest.mark.parametrize("case", FITS, ids=lambda case: f"{case['case']}-{case['timing']}-{case['formula'][:40]}")
def test_every_reference_fit(case):
    events = reference_events(case["case"], case["weighted"], directed=case["directed"])
    fit = rt.fit(events, case["formula"], case["timing"], start=0, errors="model")
    np.testing.assert_allclose(fit.table()["estimate"], case["coef"], atol=1e-6, rtol=0)
    np.testing.assert_allclose(fit.table()["std_error"], case["std_error"], atol=1e-6, rtol=0)
    assert fit.loglik == pytest.approx(case["loglik"], abs=1e-6)


def tutorial_fit(start):
    actors = study_file("tutorial_actors_as_printed.csv")
    return rt.fit(
        rt.read_events(study_file("tutorial_events.csv"), weight="weight", actors=actors), TUTORIAL, start=start
    )


def test_the_tutorials_glm_table():
    fit = tutorial_fit(0)
    assert fit.table()["estimate"].round(5).to_list() == [-10.01654, -0.04348, -0.13479, -0.06682]
    # R's glm reports errors from the step before its last, so its iterations are repeated here on our table.
    # The two attribute changes each cut off a sliver of time that the tutorial's table does not have.
    table = rt.poisson_table(fit.events, TUTORIAL, start=0).filter(pl.col("log_exposure") > -5)
    x, y, offset = table[fit.terms].to_numpy(), table["count"].to_numpy(), table["log_exposure"].to_numpy()
    mean = y + 0.1
    for _ in range(7):
        cov = np.linalg.inv(x.T * mean @ x)
        mean = np.exp(x @ cov @ (x.T @ (mean * (np.log(mean) - offset) + y - mean)) + offset)
    assert np.sqrt(np.diag(cov)).round(5).tolist() == [0.09434, 0.09662, 0.10486, 0.09499]
    assert fit.table()["std_error"].round(5).to_list() == [0.09434, 0.09662, 0.10487, 0.09499]


def test_the_tutorials_remstimate_table():
    fit = tutorial_fit(237)
    assert fit.table()["estimate"].round(6).to_list() == [-10.008043, -0.043148, -0.133547, -0.066629]
    assert fit.table()["std_error"].round(6).to_list() == [0.094335, 0.096207, 0.104344, 0.095034]
    assert [round(value, 3) for value in (fit.deviance, fit.aic, fit.bic)] == [2526.876, 2534.876, 2545.856]


def test_the_tutorials_table_has_a_row_for_each_event_and_dyad():
    events = rt.read_events(study_file("tutorial_events.csv"))
    assert rt.poisson_table(events, "inertia()", start=0).height == 115 * 90


@pytest.mark.slow
def test_every_enron_month():
    expected = pl.read_csv(study_file("../reference/enron_monthly.csv"))
    events = rt.read_events(study_file("enron.csv.gz")).between("2000-01-01", "2002-01-01")
    assert (len(events), len(events.actors)) == (34_180, 154)
    formula = " + ".join(f'{name}(scaling="std")' for name in ENRON)
    dyn = rt.fit_dynamic(events, formula, [expected["start"][0], *expected["end"]], dynamics=rt.Discount())
    found = dyn.states("batch")["estimate"].to_numpy().reshape(24, 7)
    np.testing.assert_allclose(found, expected[:, 3:].to_numpy(), atol=2e-4, rtol=0)


def test_the_ten_models_of_goldfishs_first_tutorial():
    events = rt.read_events(
        study_file("social_evolution_calls.csv"),
        actors=study_file("social_evolution_actors.csv"),
        dyads=study_file("social_evolution_friends.csv"),
        missing="fill",
    )
    printed = json.loads(study_file("../reference/social_evolution_fits.json").read_text())
    assert len(printed) == 10
    for each in printed:
        fit = rt.fit(
            events, each["formula"], each["timing"], 1220733470, 1224374400, model=each["model"], errors="model"
        )
        # goldfish stops a little short of the maximum, which shows in the fifth decimal of one estimate.
        np.testing.assert_allclose(fit.coef, each["coef"], atol=5e-5, rtol=0)
        np.testing.assert_allclose(fit.table()["std_error"], each["std_error"], atol=5e-5, rtol=0)
        assert fit.loglik == pytest.approx(each["loglik"], abs=0.05)


@pytest.mark.slow
def test_perry_and_wolfes_fit():
    stored = json.loads(study_file("../reference/enron_perry_wolfe.json").read_text())["with_history"]
    fit = runpy.run_path(str(ROOT / "examples" / "perry_wolfe.py"))["fit"](study_file("enron.csv.gz").parent)
    np.testing.assert_allclose(fit.coef, list(stored["coef"].values()), atol=1e-6, rtol=0)
    assert fit.deviance == pytest.approx(stored["deviance"], abs=1e-6)
