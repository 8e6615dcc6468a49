"""What Chromium makes of a report, in a window as narrow as a phone."""

import html
import json
import os
import shutil
import subprocess

import pytest

WIDTH = 420
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


def in_a_browser(page, scratch):
    """Its title, its text as it opens and once all is unfolded, and the widths of its images."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not on the PATH")
    # A frame around the page can read what the browser made of it.
    (scratch / "frame.html").write_text(
        f"""<iframe width="{WIDTH}" src="{page.as_uri()}" onload="
        const page = this.contentDocument, opening = page.body.innerText;
        page.querySelectorAll('details').forEach(part => part.open = true);
        document.body.textContent = JSON.stringify({{title: page.title, opening, unfolded: page.body.innerText,
            images: [...page.images].map(image => image.naturalWidth),
            width: page.documentElement.scrollWidth}})"></iframe>"""
    )
    flags = ["--headless", *QUIET.split(), "--disable-sync", "--allow-file-access-from-files"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={scratch / 'profile'}",
        "--dump-dom",
        (scratch / "frame.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    found = json.loads(html.unescape(dom[dom.index("{") : dom.rindex("}") + 1]))
    assert found["width"] <= WIDTH and len(found["images"]) >= 3 and min(found["images"]) > 1000
    return found
