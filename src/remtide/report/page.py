"""One self-contained HTML page, with no script and no link."""

import base64
from dataclasses import dataclass

from remtide.report.rendering import render
from remtide.report.text import Block, laid_out


@dataclass(frozen=True)
class Picture:
    kind = "picture"

    png: bytes
    description: str

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()


@dataclass(frozen=True)
class Code:
    kind = "code"

    text: str


@dataclass(frozen=True)
class Verdict:
    kind = "verdict"

    grade: str
    lead: str
    reasons: list[str]


@dataclass(frozen=True)
class Heading:
    kind = "heading"

    text: str


Item = Block | Picture | Code | Verdict | Heading | list[str]
Sections = dict[str, list[Item]]


def page(title: str, lead: str, opening: Sections, details: Sections) -> str:
    """The sections of the opening are in view, and those of the details are folded away under their headings."""

    def shown(sections: Sections) -> dict[str, list[object]]:
        return {heading: laid_out(items, for_a_page=True) for heading, items in sections.items()}

    return render("page.html", title=title, lead=lead, opening=shown(opening), details=shown(details))
