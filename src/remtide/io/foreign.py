"""JSON, and the files of R, Stata and SPSS."""

import io
import json
import re
import warnings
from collections.abc import Callable
from typing import Any

import polars as pl

from remtide.io.frames import as_polars
from remtide.io.headers import Header, Sought, best_sheets
from remtide.io.table import Table
from remtide.support.errors import RemtideError

Reader = Callable[[bytes, str, Sought], list[Table]]


def reader_for(head: bytes, name: str) -> Reader | None:
    if re.match(rb'\s*(\{\s*["}]|\[\s*[\[{\]])', head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe")):
        return _read_json
    if re.match(rb"RD[ABX][23]\n|[BX]\n\0|A\r?\n[23]\r?\n\d{6}\r?\n", head):
        return _read_r
    # Before version 13, Stata's files had no mark of their own.
    if head.startswith((b"<stata_dta>", b"$FL2", b"$FL3")) or (name.lower().endswith(".dta") and b"\0" in head):
        return _read_stata_or_spss
    return None


def _best(frames: dict[str, pl.DataFrame], name: str, sought: Sought) -> list[Table]:
    """Of several tables in one file, the one whose columns fit best. Two that fit alike may be copies."""
    if not frames:
        raise RemtideError(f"{name} holds no table.")
    tables = [Table.of(frame, f"{name} ({key})" if len(frames) > 1 else name) for key, frame in frames.items()]
    best = best_sheets([(Header(table.frame.columns, 0), table) for table in tables], name, sought)
    if len(best) > 1:
        raise RemtideError(f"Both {best[0][1].source} and {best[1][1].source} could be meant. Save one of them alone.")
    return [best[0][1]]


def _read_json(data: bytes, name: str, sought: Sought) -> list[Table]:
    text = data.decode(json.detect_encoding(data))
    if re.search(r"[}\]]\s*\n\s*[{\[]", text):  # JSON Lines
        text = "[" + ",".join(line for line in text.split("\n") if line.strip()) + "]"
    document = json.loads(text)
    if isinstance(document, list):
        return _best({"": _from_rows(document)}, name, sought)
    if {"columns", "data"} <= document.keys():
        return _best({"": _from_rows(document["data"], document["columns"])}, name, sought)
    lists = {
        key: rows for key, rows in document.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if lists:
        return _best({key: _from_rows(rows) for key, rows in lists.items()}, name, sought)
    return _best({"": _from_mapping(document, sought)}, name, sought)


def _from_mapping(document: dict[str, Any], sought: Sought) -> pl.DataFrame:
    """A list or a mapping for each column, a mapping for each row, or a single row."""
    if all(isinstance(values, list) for values in document.values()):
        return as_polars(document)
    if not all(isinstance(values, dict) for values in document.values()):
        return _from_rows([document])
    if not sought.matches(list(document)):
        return _from_rows([{"id": key, **row} for key, row in document.items()])
    keys = dict.fromkeys(key for column in document.values() for key in column)
    return as_polars({title: [column.get(key) for key in keys] for title, column in document.items()})


def _from_rows(rows: list[Any], titles: list[Any] | None = None) -> pl.DataFrame:
    """Rows that are lists have their columns by position. A nested field is named as in "from.address"."""
    if not all(isinstance(row, dict | list) for row in rows):
        raise ValueError("its rows are not all objects or lists")
    records = [row if isinstance(row, dict) else dict(zip(titles or range(len(row)), row, strict=True)) for row in rows]
    columns: dict[str, pl.Series] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        values = [record.get(key) for record in records]
        kinds = set(map(type, values)) - {type(None)}
        if kinds == {dict}:
            columns |= {f"{key}.{inner.name}": inner for inner in _from_rows([value or {} for value in values])}
        elif list in kinds:
            lists = (value if isinstance(value, list) else [value] for value in values)
            columns[str(key)] = pl.Series([list(map(_as_text, each)) for each in lists], dtype=pl.List(pl.String))
        else:
            columns[str(key)] = pl.Series(values if kinds in ({str}, {bool}) else list(map(_as_text, values)))
    return pl.DataFrame(columns)


def _as_text(value: Any) -> str | None:
    return None if value is None or value != value else str(value)


def _needs_extra(name: str) -> RemtideError:
    return RemtideError(f'Reading {name} needs the extra "formats". In a clone of remtide: pip install ".[formats]"')


def _read_r(data: bytes, name: str, sought: Sought) -> list[Table]:
    try:
        import pandas
        import rdata
    except ImportError as error:
        raise _needs_extra(name) from error

    def instants(seconds: Any, attributes: Any) -> Any:
        zone = str(attributes.get("tzone", [""])[0]) or "UTC"
        return pandas.to_datetime(pandas.array(seconds, "Float64"), unit="s", utc=True).tz_convert(zone)

    def lengths(counts: Any, attributes: Any) -> Any:
        unit = {"secs": "s", "mins": "min", "hours": "h", "days": "D", "weeks": "W"}[attributes["units"][0]]
        return pandas.to_timedelta(pandas.array(counts, "Float64"), unit=unit)

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "POSIXct": instants,
        "difftime": lengths,
        "Date": lambda days, _: pandas.to_datetime(pandas.array(days, "Float64"), unit="D"),
        # R leaves out a factor's first level whether or not it is called ordered.
        "factor": rdata.conversion.DEFAULT_CLASS_MAP["ordered"],
    }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about classes, such as a tibble's, that add nothing to a data frame
            content = rdata.conversion.convert(rdata.parser.parse_data(data), classes, default_encoding="utf-8")
    except Exception as error:  # rdata has no error of its own
        raise RemtideError(f"Cannot read {name} as a file of R's: {error!r}.") from error
    frames = {}
    for key, value in (content if isinstance(content, dict) else {"": content}).items():
        if getattr(value, "ndim", 0) == 2:
            is_matrix = hasattr(value, "to_pandas")
            frames[str(key)] = as_polars(
                value.to_pandas().rename_axis(None) if is_matrix else pandas.DataFrame(value), is_matrix
            )
    return _best(frames, name, sought)


def _read_stata_or_spss(data: bytes, name: str, sought: Sought) -> list[Table]:
    try:
        import pyreadstat
    except ImportError as error:
        raise _needs_extra(name) from error
    read = pyreadstat.read_sav if data.startswith(b"$FL") else pyreadstat.read_dta
    try:
        frame, described = read(io.BytesIO(data), output_format="polars")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise RemtideError(f"Cannot read {name}: {error}.") from error
    for column, labels in described.variable_value_labels.items():
        # Labels stand for the codes only if every code has one of its own. Otherwise they mark a few special values.
        if set(frame[column].drop_nulls().unique()) <= labels.keys() and len(set(labels.values())) == len(labels):
            used = {code: labels[code] for code in frame[column].drop_nulls().unique().sort()}
            frame = frame.with_columns(pl.col(column).replace_strict(used, return_dtype=pl.Enum(list(used.values()))))
    return [Table.of(frame, name)]
