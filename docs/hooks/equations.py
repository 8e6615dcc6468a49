"""Turns the manual's LaTeX into MathML as the site is built, so that its pages need no script from another host."""

import html
import re

from latex2mathml.converter import convert

# As pymdownx.arithmatex leaves them.
_MARKED = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_page_content(content, **_):
    return _MARKED.sub(
        lambda found: convert(html.unescape(found[2]), display="block" if found[1] == "div" else "inline"), content
    )
