"""HTML from the files in `templates/`. Every value is escaped, so that users' text stays text."""

import functools
import re
from typing import TYPE_CHECKING

from remtide.support.errors import printable

if TYPE_CHECKING:
    import jinja2

# Dates and exponents, which a browser would otherwise break at their hyphens.
_HYPHENATED_NUMBER = re.compile(r"(\d[\d.]*e?-[\d-]+)")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Most runs write no HTML, and need not wait for this.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("remtide.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_legible,
    )
    environment.filters["around_hyphenated_numbers"] = _HYPHENATED_NUMBER.split
    return environment


def _legible(value: object) -> object:
    """Text with its control characters spelled out. What a macro has already made into HTML stays as it is."""
    return value if hasattr(value, "__html__") else printable(str(value))
