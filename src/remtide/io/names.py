"""Cells to the names of actors and categories, so that one of them never has two spellings."""

import polars as pl

from remtide.io.table import Table
from remtide.support.errors import RemtideError, listing, option
from remtide.support.writing import revived

# A whole number as it is written once a missing value has made its column one of floats: 2.0, or R's 1e+05.
# Three zeros after a point may be a thousand.
_WHOLE_FLOAT = r"^-?(?:0|[1-9]\d{0,14})(?:[.,]0|\.00|\.0{4,})$|^-?\d(?:(?:\.\d+)?e|E)\+(?:0\d|1[0-4])$"
# Each step of tidying costs more than a small table takes to read, and most names need none.
_MAY_NEED_TIDYING = rf"[^!-~ ]|[<(]|^[ ']| $|^$|{_WHOLE_FLOAT}"
_BRACKETED = r"^(?:c?\(|[\[{])(.*)[)\]}]$"
_ADDRESS = r"[^<>\s]+@[^<>\s]+"
_WITH_ADDRESS = (rf'^(?:"[^"]*"|[^<>@;]*|[^<>,;]*)\s*<(?:mailto:)?({_ADDRESS})>$', rf"^({_ADDRESS}) \([^()@]*\)$")


def as_text(column: pl.Series) -> pl.Series:
    """A float that is not a number is a missing cell, and must not become the word NaN."""
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def as_names(column: pl.Series) -> pl.Series:
    """Text as it was typed, but for spaces around it, a whole number's decimals and the name beside an address."""
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary):
        raise RemtideError(f"Column {column.name!r} holds {column.dtype} values, not names.")
    text = as_text(column)
    if column.dtype.is_integer():
        return text
    typed = text.unique().drop_nulls()
    if not typed.str.contains(_MAY_NEED_TIDYING).any():
        return text
    visible = typed.str.replace_all("[\u00a0\u2007\u202f]", " ").str.replace_all("[\u200b\ufeff]", "")
    names = revived(visible.str.strip_chars().str.normalize("NFC").replace("", None))
    for pattern in _WITH_ADDRESS:
        names = names.str.replace(pattern, "$1")
    numbers = names.str.replace(",", ".").cast(pl.Float64, strict=False)
    whole = names.str.contains(_WHOLE_FLOAT) & (numbers % 1 == 0)
    names = numbers.cast(pl.Int64, strict=False).cast(pl.String).zip_with(whole.fill_null(False), names)
    changed = typed.ne_missing(names)
    return text.replace(typed.filter(changed), names.filter(changed)) if changed.any() else text


def refuse_open_quotes(table: Table, column: str) -> None:
    """In free text a lone quotation mark is harmless. At the start of a name it means that the row is broken."""
    if table.separator:
        problem = "{cell} has a quotation mark that is never closed. Inside quoted text, write it twice."
        table.refuse(table.frame[column].str.contains('^"[^"]*$'), column, problem)


def as_categories(column: pl.Series) -> pl.Series:
    """Names, in their order if they have one."""
    if not isinstance(column.dtype, pl.Enum):
        return as_names(column)
    return as_names(column).cast(pl.Enum(as_names(column.dtype.categories).drop_nulls().unique(maintain_order=True)))


def as_lists(column: pl.Series, separator: str | None) -> pl.Series:
    """Each cell's distinct names, or null if it has none. A separator between quotation marks is part of a name."""
    if column.dtype != pl.List:
        if not isinstance(separator, str) or not separator:
            raise RemtideError(f'split_receivers must be the separator, such as ";", not {separator!r}.')
        text = as_names(column) if column.dtype.is_numeric() else column.cast(pl.String)
        is_plain = not text.str.contains(r"""["'\[({<]""").any()
        column = text.str.split(separator) if is_plain else _split_outside_quotes(text, separator)
    flat = pl.DataFrame({"name": column}).with_row_index("row").explode("name", empty_as_null=True)
    names = pl.col("name").drop_nulls().unique(maintain_order=True)
    lists = flat.with_columns(as_names(flat["name"])).group_by("row", maintain_order=True).agg(names)["name"]
    return pl.select(pl.when(lists.list.len() > 0).then(lists)).to_series().alias(column.name)


def _split_outside_quotes(text: pl.Series, separator: str) -> pl.Series:
    mark = pl.escape_regex(separator)
    # Python, R and SQL write a list in brackets. R writes one of a single name without.
    if text.str.contains(_BRACKETED).all():
        text = text.str.replace(_BRACKETED, "$1")
    text = text.str.replace(rf"""^(?:c?\(|[\[{{])(|['"].*|.*{mark}.*)[)\]}}]$""", "$1")
    if separator.strip() == ",":
        # Mail programs do not always quote a name such as Roe, Bo before its address.
        text = text.str.replace_all(r'(^|>\s*,)[^"<>@,]+,[^"<>@,]+<', "$1<")
    column = text.str.extract_all(rf"""(?s)(?:\s*'[^']*'\s*|(?:"[^"]*"|.)*?)(?:{mark}|$)""")
    column = column.list.eval(pl.element().str.strip_suffix(separator).str.strip_chars())
    return column.list.eval(pl.element().str.replace(r"""^(?:"([^"]*)"|'([^']*)')$""", "$1$2"))


def alike(names: pl.Series) -> str:
    """Those that differ only in case or in a mark at the end, in words."""
    names = names.cast(pl.String).drop_nulls().unique()
    keys = names.str.normalize("NFKC").str.to_lowercase().str.replace(r"(\w)\W+$", "$1")
    keyed = pl.DataFrame({"key": keys, "name": names})
    return listing(keyed.filter(pl.col("key").is_duplicated()).sort("key", "name")["name"], 4)


def doubts_about(names: pl.Series) -> list[str]:
    """Names are taken as they are typed; these are the usual signs that some were not meant so."""
    notes = []
    parts = names.str.extract_all(r"[^,|\s](?:[^,|]*[^,|\s])?")
    of_others = (parts.list.len() > 1) & parts.list.eval(pl.element().is_in(names.implode())).list.any()
    if len(lists := names.filter(names.str.contains(r""";|@.*,.*@|^c?[\[(](?:['"]|\]$)""") | of_others).sort()):
        notes.append(
            f"{lists[0]!r} is taken as one actor. If such cells list several, give {option('split_receivers')}."
        )
    if pairs := alike(names):
        notes.append(f"Names that differ only in case or a trailing mark are different actors: {pairs}.")
    numbers = names.str.strip_chars_start("#%").cast(pl.Float64, strict=False)
    if len(equal := names.filter(numbers.is_not_null() & numbers.is_duplicated()).sort()):
        first = numbers.filter(names == equal[0])[0]
        notes.append(
            f"Names that are the same number are different actors, as are {listing(names.filter(numbers == first), 4)}."
        )
    if len(blanks := names.filter(names.str.contains(r"^(?:NA|N/A|#N/A|NaN|nan|NULL|null|None)$")).sort()):
        notes.append(f"{listing(blanks)} is taken as an actor. If it means that nobody is known, empty those cells.")
    return notes


def spelled_as(names: pl.Series, known: pl.Series) -> pl.Series:
    """A saved model may hold a name in a spelling that `as_names` does not give, such as 2.0. It is the same actor."""
    known = known.cast(pl.String).unique().sort()
    tidy = as_names(known)
    odd = (tidy != known) & ~tidy.is_in(known.implode()) & tidy.is_first_distinct()
    return names.cast(pl.String).replace(tidy.filter(odd), known.filter(odd))


def respelled(ids: pl.Series, names: pl.Series) -> pl.Series:
    """Ids as the events spell them: a spreadsheet turns "007" into 7 and "3180.10" into 3180.1.

    Only ids and names that match nothing exactly are paired, and only one to one.
    """
    if ids.is_in(names.implode()).all():
        return ids
    ids = spelled_as(ids, names)
    ids_left = ids.drop_nulls().unique()
    names_left = names.unique()
    loose = [
        pl.DataFrame({side: own.filter(~own.is_in(other.implode()))})
        .with_columns(key=pl.col(side).str.extract(r"^0*(\d+(?:[.,]\d+)?)$").str.replace(",", "."))
        .with_columns(pl.col("key").str.replace(r"(\.\d*?)0+$", "$1").str.strip_suffix("."))
        .filter(pl.col("key").is_not_null() & pl.col("key").is_unique())
        for side, own, other in (("id", ids_left, names_left), ("name", names_left, ids_left))
    ]
    pairs = loose[0].join(loose[1], on="key")
    return ids.replace(pairs["id"], pairs["name"]) if pairs.height else ids
