"""Cells to numbers, with either decimal mark."""

import polars as pl

from remtide.io.table import Table

MISSING_WORDS = ["NA", "N/A", "n/a", "NaN", "nan", "null", "NULL", "None", "#N/A", ".", "-"]
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{3}})+(?:{point}\d+)?$"


def is_missing(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).is_in(MISSING_WORDS).fill_null(True)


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
        elif table.separator == ";" and text.str.contains(".", literal=True).any():
            # Where semicolons separate cells, the dot may well group thousands.
            dotted = text.str.contains(".", literal=True)
            if text.filter(dotted).str.contains(_GROUPED.format(mark="[.]", point=",")).all():
                _refuse_ambiguous(table, values, text.str.replace_all(".", "", literal=True).cast(pl.Float64))
    return values.set(~values.is_finite().fill_null(True), None)


def _local_numbers(table: Table, text: pl.Series) -> pl.Series:
    """Decimal commas and thousands separators, one convention for the whole column."""
    text = text.str.normalize("NFKC").str.replace("\u2212", "-").str.replace_all(r"(\d)[\s'\u2019](\d{3})\b", "$1$2")
    readings = []
    for mark, point in ((",", "."), (".", ",")):
        grouped = text.str.contains(_GROUPED.format(mark=f"[{mark}]", point=f"[{point}]"))
        plain = text.set((text.str.contains(mark, literal=True) & ~grouped).fill_null(False), None)
        plain = plain.str.replace_all(mark, "", literal=True).str.replace(point, ".", literal=True)
        readings.append(plain.cast(pl.Float64, strict=False))
    with_point, with_comma = readings
    if with_point.null_count() != with_comma.null_count():
        return min(readings, key=pl.Series.null_count)
    # Semicolons separate cells exactly where the comma is the decimal mark.
    if table.separator != ";":
        _refuse_ambiguous(table, with_point, with_comma)
    return with_comma


def _refuse_ambiguous(table: Table, one: pl.Series, other: pl.Series) -> None:
    for at in (one != other).arg_true()[:1]:
        table.refuse(
            one != other,
            one.name,
            f"{{cell}} in column {one.name!r} could be {one[at]:g} or {other[at]:g}. Save it without thousands "
            "separators, with commas between the cells and a decimal point.",
        )


def as_numbers(table: Table, name: str) -> pl.Series:
    table.refuse(table.frame[name].is_null(), name, f"column {name!r} is empty. Fill it in or remove the row.")
    values = try_numbers(table, name)
    problem = f"column {name!r} holds {{cell}}, which is not a number. Correct it or remove the row."
    table.refuse(values.is_null(), name, problem)
    return values
