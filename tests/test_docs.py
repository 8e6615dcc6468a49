"""The code in the manual runs, and its reference is that of the declarations."""

import contextlib
import importlib.util
import re
import shlex
import warnings

import pytest
from conftest import ROOT, study_file

import remtide as rt
from remtide.cli import main
from remtide.report.reference import effects_markdown

PAGES = [
    path
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if re.search("```(python|console)", path.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
@pytest.mark.slow
def test_the_code_of_a_page(page, tmp_path, own_effects):
    names, ran = {"__name__": "docs"}, 0
    with contextlib.chdir(tmp_path):
        for language, code in re.findall(r"```(python|console)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            ran += 1
            for name in re.findall(r'"data/([\w.]+)"', code):
                code = code.replace(f'"data/{name}"', repr(str(study_file(name))))
            if "import pymc" in code and not importlib.util.find_spec("pymc"):
                warnings.warn("PyMC is not installed, so its recipe was not run", stacklevel=1)
                continue
            if language == "python":
                exec(compile(code, f"<a block of {page.name}>", "exec"), names)
            else:
                for line in re.findall(r"^\$ remtide (.*)", code, re.MULTILINE):
                    main(shlex.split(line, comments=True))
    assert ran


def test_the_effect_reference_is_current():
    assert effects_markdown() in (ROOT / "docs" / "effects.md").read_text("utf-8")


def test_every_public_name_is_documented():
    text = (ROOT / "docs" / "reference.md").read_text("utf-8")
    documented = set(re.findall(r"`(\w+)[`(]", text))
    assert [name for name in rt.__all__ if getattr(rt, name) and name not in documented] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
