"""Cells to names and numbers."""

import polars as pl

from remtide.events.tables import Table
from remtide.support.errors import RemtideError
from remtide.support.writing import revived

MISSING_WORDS = ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "#N/A", ".", "-"]
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{point}\d+)?$"


def as_names(column: pl.Series) -> pl.Series:
    """Text, exactly as typed. A frame's 7.0 is "7": a missing value turns whole numbers into floats."""
    if column.dtype.is_nested() or column.dtype == pl.Object:
        raise RemtideError(f"Column {column.name!r} holds {column.dtype} values, not names.")
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return revived(column.cast(pl.String).str.strip_chars().str.normalize("NFC").replace("", None))


def try_numbers(table: Table, name: str) -> pl.Series:
    """The column as floats, with null where a cell is no finite number."""
    column = table.frame[name]
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64)
    else:
        text = column.cast(pl.String).str.strip_chars()
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count():
            values = _local_numbers(table, text)
        elif table.delimiter == ";":
            # Where semicolons separate cells, the dot may well group thousands.
            dotted = text.str.contains(".", literal=True).arg_true()
            if len(dotted) and text[dotted].str.contains(_GROUPED.format(mark="[.]", point=",")).all():
                at = dotted[0]
                _refuse_ambiguous(table, text, at, values[at], float(text[at].replace(".", "")))
    return values.set(~values.is_finite().fill_null(True), None)


def _local_numbers(table: Table, text: pl.Series) -> pl.Series:
    """Decimal commas and thousands separators, one convention for the whole column."""
    text = text.str.replace("\u2212", "-").str.replace_all(r"(\d)[\s'\u2019](\d{3})\b", "$1$2")
    readings = []
    for mark, point in ((",", "."), (".", ",")):
        grouped = text.str.contains(_GROUPED.format(mark=f"[{mark}]", point=f"[{point}]"))
        plain = text.set((text.str.contains(mark, literal=True) & ~grouped).fill_null(False), None)
        plain = plain.str.replace_all(mark, "", literal=True).str.replace(point, ".", literal=True)
        readings.append(plain.cast(pl.Float64, strict=False))
    with_point, with_comma = readings
    if with_point.null_count() != with_comma.null_count():
        return min(readings, key=pl.Series.null_count)
    differ = (with_point != with_comma).arg_true()
    # Semicolons separate cells exactly where the comma is the decimal mark.
    if len(differ) and table.delimiter != ";":
        _refuse_ambiguous(table, text, differ[0], with_point[differ[0]], with_comma[differ[0]])
    return with_comma


def _refuse_ambiguous(table: Table, text: pl.Series, at: int, one: float, other: float) -> None:
    raise RemtideError(
        f"{table.where(at)}: {text[at]!r} in column {text.name!r} could be {one:g} or {other:g}. Save it without "
        "thousands separators, with commas between the cells and a decimal point."
    )


def as_numbers(table: Table, name: str) -> pl.Series:
    values = try_numbers(table, name)
    if values.null_count():
        at = values.is_null().arg_true()[0]
        cell = table.frame[name][at]
        what = "is empty" if cell is None else f"holds {cell!r}, which is not a number"
        raise RemtideError(f"{table.where(at)}: column {name!r} {what}. Correct it or remove the row.")
    return values
