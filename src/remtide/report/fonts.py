"""Fonts for names in any script."""

import functools
from contextlib import suppress

from matplotlib import figure, font_manager, ft2font, text

from remtide.support.progress import notice_once


def legible(words: str) -> str:
    """A letter that no installed font has is written as its code, which at least tells names apart."""
    lacking = [letter for letter in set(words) if not letter.isascii() and _family_with(letter) is None]
    if lacking:
        notice_once(
            "no installed font has all the letters of some names, so figures show their codes. Install a font for "
            "their script, such as one of the Noto family, and run this again."
        )
    return words.translate({ord(letter): ascii(letter)[1:-1] for letter in lacking})


def add_fallbacks(made: figure.Figure) -> None:
    """Let each text fall back on installed fonts that have its letters."""
    for each in made.findobj(text.Text):
        needed = [_family_with(letter) for letter in each.get_text() if not letter.isascii()]
        if any(needed):
            each.set_fontfamily(list(dict.fromkeys([*each.get_fontfamily(), *filter(None, needed)])))


@functools.cache
def _family_with(letter: str) -> str | None:
    """An empty name if the usual font has it."""
    if _has(font_manager.findfont(font_manager.FontProperties()), letter):
        return ""
    return next((font.name for font in _installed() if _has(font.fname, letter)), None)


@functools.cache
def _installed() -> list[font_manager.FontEntry]:
    """Upright ones, sans-serif first. matplotlib's own list misses any that were installed after its first use."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    # These two kinds have a place for every letter, but only a box or a mathematical sign in it.
    fonts = [
        font
        for font in manager.ttflist
        if font.style == "normal" and not font.name.startswith(("Last", ".Last", "STIX", "cm"))
    ]
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, font.weight not in (400, "normal"), font.name))


def _has(path: str, letter: str) -> bool:
    with suppress(OSError, RuntimeError):
        return bool(ft2font.FT2Font(path).get_char_index(ord(letter)))
    return False
