"""A few draws of the study in benchmarks/errors_study.py, held to the limits that the manual reports."""

import os
from unittest import mock

import polars as pl
import pytest
from conftest import study_file

# Importing a benchmark silences the notices, which other tests look for.
with mock.patch.dict(os.environ):
    from errors_study import attributes, simulated, thinning

pytestmark = pytest.mark.slow


def means(draws):
    return pl.DataFrame([row for rows in draws for row in rows]).mean().row(0, named=True)


def test_messages_bursts_and_unequal_actors():
    kinds = ("messages", "bursts", "unequal actors")
    found = means(simulated(kind, 30, seed) for kind in kinds for seed in (1, 2, 3, 4))
    assert max(found["interval misses"], found["effects that change"], found["runs with a jump"]) <= 0.1
    assert min(found["bands hold it"], found["bands hold the drift"]) >= 0.9


def test_random_attributes_of_enrons_people_do_not_change():
    study_file("enron.csv.gz")
    found = means(attributes("Enron", False, seed) for seed in (1, 2, 3, 4))
    assert found["changes"] <= 0.1
    assert found["bands hold 0"] >= 0.9


def test_a_burst_that_the_draft_misses_does_not_stop_the_fit():
    study_file("collegemsg.csv.gz")
    assert means([attributes("CollegeMsg", True, 1)])["bands hold 0"] >= 0.9


def test_an_effect_put_into_real_messages_is_found():
    study_file("collegemsg.csv.gz")
    found = means(thinning("CollegeMsg", False, seed) for seed in (1, 2, 3, 4))
    assert min(found["found"], found["change found"]) >= 0.75
