"""Every public function, method and property has real types and a whole docstring, whose example runs."""

import contextlib
import doctest
import inspect
import re
import typing

import pytest
from conftest import ROOT

import remtide as rt

REFERENCE = (ROOT / "docs" / "reference.md").read_text("utf-8")
FITS = (rt.Fit, rt.BayesFit, rt.LassoFit, rt.DynamicFit)


def members():
    """The methods and properties in the reference's table of results."""
    found = {}
    for owner, listed in re.findall(r"^\| (every fit|`[A-Z]\w+`) \| (.*) \|$", REFERENCE, re.MULTILINE):
        for result in FITS if owner == "every fit" else [getattr(rt, owner.strip("`"))]:
            for name in ["summary", *re.findall(r"`(\w+)", listed)]:
                if name not in result.__dataclass_fields__:
                    found[f"{result.__name__}.{name}"] = getattr(result, name)
    return found


PUBLIC = {name: getattr(rt, name) for name in rt.__all__} | members()
CALLED = {
    name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or each in (rt.Drift, rt.Discount, rt.Prior)
}


@pytest.mark.parametrize("name", PUBLIC)
def test_it_is_described(name):
    docstring = inspect.getdoc(PUBLIC[name])
    # A dataclass without a docstring is given its signature for one.
    assert docstring and not docstring.startswith(f"{name}(")


@pytest.mark.parametrize("name", CALLED)
def test_its_docstring_gives_every_parameter_the_result_and_an_example(name):
    docstring = inspect.getdoc(CALLED[name])
    signature = inspect.signature(CALLED[name])
    arguments = docstring.partition("Args:")[2].partition("\n\n")[0]
    described = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, ]+):", arguments, re.MULTILINE)))
    assert sorted(described) == sorted(set(signature.parameters) - {"self"})
    assert ("Returns:" in docstring) == (signature.return_annotation is not None)
    assert "Example:" in docstring


@pytest.mark.parametrize("name", CALLED)
def test_its_types_are_real(name):
    signature = inspect.signature(CALLED[name])
    annotations = [each.annotation for each in signature.parameters.values() if each.name != "self"]
    for annotation in [*annotations, signature.return_annotation]:
        assert {annotation, *typing.get_args(annotation)}.isdisjoint({typing.Any, object, inspect.Parameter.empty})


def test_the_options_of_a_model_are_taken_by_position_and_by_name(plain):
    by_name = rt.fit(plain, "inertia()", timing="ordinal", start=50, end=200, risk_set="active")
    assert rt.fit(plain, "inertia()", "ordinal", 50, 200, "active").table().equals(by_name.table())
    assert by_name.n_events == len(plain.between(50, 200))
    with pytest.raises(TypeError, match=r"fit\(\) got an unexpected keyword argument 'timng'"):
        rt.fit(plain, "inertia()", timng="ordinal")


@pytest.mark.slow
def test_the_examples_run(tmp_path):
    parser = doctest.DocTestParser()
    runner = doctest.DocTestRunner()
    given = parser.get_doctest(rt.__doc__, {}, "remtide", None, 0)
    runner.run(given, clear_globs=False)
    with contextlib.chdir(tmp_path):
        for docstring, name in {inspect.getdoc(each): name for name, each in CALLED.items()}.items():
            runner.run(parser.get_doctest(docstring, given.globs, name, None, 0))
    assert runner.tries > len(rt.__all__) and runner.failures == 0
