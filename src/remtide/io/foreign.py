"""JSON, and the files of R, Stata and SPSS."""

import io
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from remtide.io.frames import as_polars, from_objects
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
    return _from_document(json.loads(text), name, sought)


def _from_document(document: Any, name: str, sought: Sought) -> list[Table]:
    if isinstance(document, list):
        return _best({"": from_rows(document)}, name, sought)
    if {"columns", "data"} <= document.keys():
        return _best({"": from_rows(document["data"], document["columns"])}, name, sought)
    lists = {
        key: rows for key, rows in document.items() if isinstance(rows, list) and rows and isinstance(rows[0], dict)
    }
    if lists:
        return _best({key: from_rows(rows) for key, rows in lists.items()}, name, sought)
    inner = [
        value
        for value in document.values()
        if isinstance(value, dict) and any(isinstance(each, list) for each in value.values())
    ]
    if len(inner) == 1 and not sought.matches(list(document)):
        return _from_document(inner[0], name, sought)
    return _best({"": _from_mapping(document, sought)}, name, sought)


def _from_mapping(document: dict[str, Any], sought: Sought) -> pl.DataFrame:
    """A list or a mapping for each column, a mapping for each row, or a single row."""
    if all(isinstance(values, list) for values in document.values()):
        return as_polars(document)
    if not all(isinstance(values, dict) for values in document.values()):
        return from_rows([document])
    if not sought.matches(list(document)):
        return from_rows([{"id": key, **row} for key, row in document.items()])
    keys = dict.fromkeys(key for column in document.values() for key in column)
    return as_polars({title: [column.get(key) for key in keys] for title, column in document.items()})


def is_record(value: Any) -> bool:
    """One row as a mapping, as opposed to a mapping of columns."""
    return isinstance(value, dict) and any(isinstance(cell, str | int | float) for cell in value.values())


def from_rows(rows: list[Any], titles: list[Any] | None = None) -> pl.DataFrame:
    """Rows that are lists have their columns by position. A nested field is named as in "from.address"."""
    if not all(isinstance(row, dict | list) for row in rows):
        raise ValueError("its rows are not all objects or lists")
    records = [row if isinstance(row, dict) else dict(zip(titles or range(len(row)), row, strict=True)) for row in rows]
    columns: dict[str, pl.Series] = {}
    for key in dict.fromkeys(key for record in records for key in record):
        values = [record.get(key) for record in records]
        filled = [value for value in values if value]
        if filled and all(isinstance(value, dict) for value in filled):
            columns |= {f"{key}.{inner.name}": inner for inner in from_rows([value or {} for value in values])}
        elif filled and all(isinstance(value, list) and isinstance(value[0], dict) for value in filled):
            for field in dict.fromkeys(field for value in filled for item in value for field in item):
                columns[f"{key}.{field}"] = from_objects(
                    "", [[item.get(field) for item in value or ()] for value in values]
                )
        else:
            columns[str(key)] = from_objects("", values)
    return pl.DataFrame(columns)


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

    def from_fields(fields: Any, attributes: Any) -> Any:
        parts = {"year": fields["year"] + 1900, "month": fields["mon"] + 1, "day": fields["mday"]}
        return pandas.to_datetime(parts | {"h": fields["hour"], "m": fields["min"], "s": fields["sec"]}).array

    def long_integers(bits: Any, attributes: Any) -> Any:
        values = np.asarray(bits, float).view(np.int64)
        return pandas.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)

    classes = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "POSIXct": instants,
        "POSIXlt": from_fields,
        "difftime": lengths,
        "ITime": lambda seconds, _: lengths(seconds, {"units": ["secs"]}),
        "Date": lambda days, _: pandas.to_datetime(pandas.array(days, "Float64"), unit="D"),
        "integer64": long_integers,
        # R leaves out a factor's first level whether or not it is called ordered.
        "factor": rdata.conversion.DEFAULT_CLASS_MAP["ordered"],
    }
    frames = {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about classes, such as a tibble's, that add nothing to a data frame
            converter = rdata.conversion.SimpleConverter(classes, default_encoding="utf-8")
            for key, stored in _tables_of_r(rdata.parser.parse_data(data).object):
                value = converter.convert(stored)
                frame = value.to_pandas() if hasattr(value, "to_pandas") else pandas.DataFrame(value)
                frames[key] = as_polars(frame.rename_axis(None), keeps_index=frame.index.dtype.kind not in "iu")
    except Exception as error:  # rdata has no error of its own
        raise RemtideError(f"Cannot read {name} as a file of R's: {error!r}.") from error
    return _best(frames, name, sought)


def _tables_of_r(stored: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """The data frames and matrices among a file's objects. Others, such as fitted models, are never converted."""
    if stored.info.type.name == "LIST":
        for name, value in _tagged(stored):
            yield from _tables_of_r(value, name)
        return
    attributes = dict(_tagged(stored.attributes))
    if "row.names" in attributes or "dimnames" in attributes:
        yield key, stored
    elif stored.info.type.name == "VEC" and attributes.keys() == {"names"}:
        for name, value in zip(attributes["names"].value, stored.value, strict=True):
            yield from _tables_of_r(value, name.value.decode(errors="replace"))


def _tagged(pairs: Any) -> Iterator[tuple[str, Any]]:
    """The names and values of one of R's linked lists."""
    while pairs is not None and pairs.info.type.name == "LIST":
        symbol = pairs.tag.referenced_object or pairs.tag
        yield symbol.value.value.decode(errors="replace"), pairs.value[0]
        pairs = pairs.value[1]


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
    return [replace(Table.of(frame, name), labels=described.variable_value_labels)]
