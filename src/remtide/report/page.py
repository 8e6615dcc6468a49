"""One self-contained HTML page: no script, no link, and users' text only ever escaped."""

import base64
from dataclasses import dataclass

from remtide.report.text import Block, escaped, html_block, html_text

_STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1a1a1a; background: #fff; }
body { max-width: 58rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.7rem; line-height: 1.2; }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid #ddd; }
h1, p, li, pre { overflow-wrap: anywhere; }
li { margin: .4rem 0; }
img { max-width: 100%; }
table { display: block; overflow-x: auto; margin: 1rem 0; border-collapse: collapse; font-size: .9rem; }
th, td { padding: .2rem .7rem; border-bottom: 1px solid #e5e5e5; white-space: nowrap; }
td { font-variant-numeric: tabular-nums; }
pre { background: #f4f4f4; padding: .8rem; white-space: pre-wrap; font-size: .85rem; }
@media print { h2 { break-after: avoid; } img, table { break-inside: avoid; } }
"""


@dataclass(frozen=True)
class Picture:
    png: bytes
    description: str


@dataclass(frozen=True)
class Code:
    text: str


Item = Block | Picture | Code | list[str]


def _item(item: Item) -> str:
    if isinstance(item, Picture):
        return (
            f'<img alt="{escaped(item.description)}" src="data:image/png;base64,{base64.b64encode(item.png).decode()}">'
        )
    if isinstance(item, Code):
        return f"<pre><code>{escaped(item.text)}</code></pre>"
    if isinstance(item, list):
        return "<ul>" + "".join(f"<li>{html_text(line)}</li>" for line in item) + "</ul>"
    return html_block(item)


def page(title: str, sections: dict[str, list[Item]]) -> str:
    body = "\n".join(
        f"<section><h2>{escaped(name)}</h2>\n{''.join(map(_item, items))}</section>" for name, items in sections.items()
    )
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">\n"
        f"<title>{escaped(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escaped(title)}</h1>\n{body}\n</body></html>\n"
    )
