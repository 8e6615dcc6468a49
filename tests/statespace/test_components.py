"""A new component of the state takes one class and one registration, and then works everywhere."""

import numpy as np
import pytest

import remtide as rt
from remtide.statespace.components import registry
from remtide.statespace.components.base import Component, Equations, ShapePrior, logistic


class Seesaw(Component):
    """A deviation that changes its sign from each batch to the next: seesaw_t = -share seesaw_(t-1) + shock."""

    kind = "seesaw"
    phrase = "alternates"

    @classmethod
    def asked(cls, drift):
        return drift.swing

    def shape_priors(self, drift, size, moves):
        return [ShapePrior(mean=2.0, sd=1.0)]

    def equations(self, shape):
        return Equations(decay=-logistic(shape), is_stationary=True)


@pytest.fixture(scope="module")
def events():
    """The log rate is 0.4 above its mean in every even batch, and as far below it in every odd one."""
    return rt.simulate("psABBA()", [[0.4 * (-1) ** batch, 1.0] for batch in range(40)], 10, 40.0, seed=1)


@pytest.fixture(scope="module")
def without(events):
    return rt.fit_dynamic(events, "psABBA()", 1)


@pytest.fixture
def fit(events, without, monkeypatch):
    monkeypatch.setattr(registry, "COMPONENTS", [*registry.COMPONENTS, Seesaw()])
    return rt.fit_dynamic(events, "psABBA()", 1)


def test_it_is_learned_named_and_forecast(fit, without):
    assert "(the baseline with what the effects add) alternates" in fit.summary()
    assert fit.batches()["score"][5:].sum() > without.batches()["score"][5:].sum() + 20
    baseline = fit.forecast(2, 200, seed=1).coefficients().filter(term="baseline")["estimate"]
    assert baseline.to_list() == pytest.approx([0.4, -0.4], abs=0.12)
    assert np.ptp(fit.states("lasting").filter(term="baseline")["estimate"].to_numpy()) < 0.2


def test_it_is_saved_and_leaves_earlier_models_as_they_were(fit, without, tmp_path):
    for each in (fit, without):
        each.save(tmp_path / "m.remtide")
        assert rt.load(tmp_path / "m.remtide").states().equals(each.states())


def test_it_obeys_its_option(events, fit):
    assert "alternates" not in rt.fit_dynamic(events, "psABBA()", 1, dynamics=rt.Drift(swing=False)).summary()
