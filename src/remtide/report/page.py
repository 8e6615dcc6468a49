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


Item = Block | Picture | Code | list[str]


def page(title: str, sections: dict[str, list[Item]]) -> str:
    """The page, with a section under each heading."""
    return render("page.html", title=title, sections={heading: laid_out(items) for heading, items in sections.items()})
