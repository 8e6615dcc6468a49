"""The family of who sends. It is one class and one registration, and works everywhere."""

import numpy as np
import pytest
from conftest import glm, office

import remtide as rt
from remtide.cli import main

SENDING = 'outdegreeSender(scaling="log", window=3) + send("x")'
CHOOSING = 'inertia(scaling="log", window=3)'


@pytest.fixture(scope="module")
def events():
    return office(1, messages=400, copies=2, spread=0.7)


@pytest.mark.parametrize("timing", ["interval", "ordinal"])
def test_it_is_the_first_step_of_the_actor_oriented_model(events, timing):
    sending = rt.fit(events, SENDING, timing, model="sender")
    choosing = rt.fit(events, CHOOSING, model="receiver")
    both = rt.fit(events, f"{SENDING} + {CHOOSING}", timing, model="actor")
    assert sending.loglik + choosing.loglik == pytest.approx(both.loglik)
    assert both.step_logliks == pytest.approx({"sender": sending.loglik, "receiver": choosing.loglik})
    assert f"to whom {choosing.loglik:.3f}" in both.summary()
    np.testing.assert_allclose(sending.coef, both.coef[:-1], rtol=1e-6)
    np.testing.assert_allclose(sending.model_cov, both.model_cov[:-1, :-1], rtol=1e-6)
    assert sending.errors == "robust" and "Sender-activity model" in sending.summary()
    assert (np.diag(sending.cov) > 1.5 * np.diag(sending.model_cov)).any()


def test_its_table_its_random_effects_and_its_checks(events):
    fit = rt.fit(events, SENDING, model="sender")
    np.testing.assert_allclose(
        glm(rt.poisson_table(events, SENDING, model="sender"), fit.terms).params, fit.coef, rtol=1e-5
    )
    assert fit.residuals("ranks", 20)["candidates"].unique().to_list() == [len(events.actors)]
    mixed = rt.fit(events, 'send("x")', model="sender", random=True)
    assert list(mixed.random_sd) == ["sender"] and mixed.random_sd["sender"] == pytest.approx(0.7, abs=0.25)
    assert rt.fit(events, model="sender").terms == ["outdegreeSender"]


def test_it_is_fitted_over_time_and_saved(events, tmp_path):
    fit = rt.fit_dynamic(events, 'send("x")', batch=4, model="sender")
    fit.save(tmp_path / "m.remtide")
    states = rt.load(tmp_path / "m.remtide").states().filter(term="send_x")
    assert fit.errors == "robust" and states.equals(fit.states().filter(term="send_x"))
    assert (states["lower"] < 0).all() and (states["upper"] > 0).all()


def test_the_command_takes_it(events, tmp_path, capsys):
    events.table().write_csv(tmp_path / "events.csv")
    main(["fit", str(tmp_path / "events.csv"), "--static", "--model", "sender"])
    assert "Sender-activity model" in capsys.readouterr().out


def test_what_has_no_meaning_for_it_is_refused(events):
    for attempt, message in [
        (lambda: rt.fit(events, CHOOSING, model="sender"), "cannot explain who sends"),
        (lambda: rt.fit(events, SENDING, model="sender", controls=5), "controls= is for"),
        (lambda: rt.fit(events, SENDING, model="sender").step_logliks, "steps to tell apart"),
        (lambda: rt.fit(events, SENDING, model="sender").simulate(), "does not say who receives"),
    ]:
        with pytest.raises(rt.RemtideError, match=message):
            attempt()
