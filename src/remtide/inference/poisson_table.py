"""The model as a table for regression software."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.messages import set_names
from remtide.effects.model import Model
from remtide.effects.resolving import resolved_again
from remtide.effects.settled import SetSampling
from remtide.likelihoods.building import whole_likelihood
from remtide.likelihoods.candidates import Candidates
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.merged_rows import count_changed_rows, is_mergeable, merged_rows
from remtide.likelihoods.of_sets import SetLikelihood, SetRows
from remtide.likelihoods.pooled import sequence_likelihood
from remtide.likelihoods.rows import (
    Rows,
    all_rows,
    can_be_sampled,
    case_control_rows,
    count_rows,
    dyad_rows,
    piece_rows,
    require_samples,
)
from remtide.support import limits
from remtide.support.aliases import FilePath
from remtide.support.arrays import generator
from remtide.support.errors import RemtideError, check_choice, check_count, option
from remtide.support.progress import size_in_words, track
from remtide.support.writing import as_path, atomic, csv_text

Compact: TypeAlias = Literal["dyad", "unique"]

MOST_ROWS = 20_000_000_000
_BYTES_OF_KEYS = 64  # what a row takes beside its statistics
_SIZE_ON_DISK = {".csv": 2.0, ".parquet": 0.25}  # roughly, as a multiple of that in memory
_UNMERGED_ROWS = 100_000  # that may pile up before identical ones are merged again


@dataclass(frozen=True)
class _Plan:
    """The rows of one history."""

    likelihood: Likelihood
    pieces: Iterator[Rows]
    rows: int  # read; a compact table keeps fewer


@dataclass(frozen=True)
class Export:
    """A table that has been sized, but not made."""

    plans: list[_Plan]  # one for each sequence
    compact: Compact | None = None
    sampled: bool = False

    @property
    def likelihood(self) -> Likelihood:
        return self.plans[0].likelihood

    @property
    def rows(self) -> int:
        return sum(plan.rows for plan in self.plans)

    @property
    def unique(self) -> bool:
        return self.compact == "unique"

    @property
    def ways_to_shrink(self) -> str:
        """Advice on making the table smaller, in the ways that this model allows and that are not in use already."""
        specification = self.likelihood.specification
        ways = ["Shorten the period"]
        if self.sampled:
            ways.append("ask for fewer controls")
        elif can_be_sampled(specification) and self.compact:
            ways.append(f"sample with {option('controls')} in place of {option('compact')}")
        elif can_be_sampled(specification):
            ways.append(f"sample with {option('controls')}")
        if is_mergeable(specification) and not (self.compact or self.sampled):
            ways.append(f"merge rows with {option('compact', 'dyad')}")
        return ", or ".join(ways) + "."

    @property
    def row_bytes(self) -> int:
        return 8 * len(self.likelihood.specification.terms) + _BYTES_OF_KEYS

    def frames(self) -> Iterator[pl.DataFrame]:
        pieces = sum(plan.rows // piece_rows(self.likelihood) + 1 for plan in self.plans)
        frames = track(self._all_frames(), "Building the table", pieces)
        return iter([_without_repeats(frames)]) if self.unique else frames

    def _all_frames(self) -> Iterator[pl.DataFrame]:
        """Each sequence's strata are numbered on from those before it."""
        strata = 0
        for plan in self.plans:
            first = strata
            for rows in plan.pieces:
                rows = replace(rows, stratum=np.where(rows.stratum < 0, -1, first + rows.stratum))
                strata = max(strata, rows.stratum.max(initial=-1) + 1)
                yield _frame(plan.likelihood, rows, self.sampled)

    def collect(self) -> pl.DataFrame:
        if not self.unique:
            limits.require_memory(
                1.3 * self.rows * self.row_bytes,
                f"A table of {self.rows:,} rows",
                f"Stream it to a file with export. {self.ways_to_shrink}",
            )
        return pl.concat(self.frames(), rechunk=False)

    def write(self, path: FilePath, overwrite: bool) -> int:
        """Stream it to Parquet or CSV, and return the rows written."""
        suffix = as_path(path).suffix.lower()
        if suffix not in _SIZE_ON_DISK:
            raise RemtideError(f"The table can be written as .parquet or .csv, not as {str(path)!r}.")
        with atomic(path, overwrite) as scratch:
            size = self.rows * self.row_bytes * _SIZE_ON_DISK[suffix]
            free = shutil.disk_usage(scratch.parent).free
            if size > free and not self.unique:
                sizes = f"{size_in_words(size)}, and the disk has {size_in_words(free)}"
                raise RemtideError(f"A table of {self.rows:,} rows would take about {sizes}. {self.ways_to_shrink}")
            return (_write_csv if suffix == ".csv" else _write_parquet)(self.frames(), scratch)


def plan_export(model: Model, compact: Compact | bool | None, controls: int | None, seed: int | None) -> Export:
    if isinstance(compact, bool):
        compact = "dyad" if compact else None
    if compact is not None:
        check_choice("compact", compact, get_args(Compact))
    specification = model.specification
    if specification.chooses_sets:
        if compact:
            raise RemtideError(
                f"Each message is a choice of its own, so rows cannot merge. Leave out {option('compact')}."
            )
        controls = None  # they are sets, and the model has settled them
    if controls is not None:
        require_samples(specification)
        check_count("controls", controls)
        if compact:
            raise RemtideError("A case-control table cannot be compact.")
    if compact == "dyad" and not is_mergeable(specification):
        raise RemtideError(
            f"Each time point is a choice of its own here, so stretches cannot merge. "
            f"Use {option('compact', 'unique')}."
        )
    # A sequence without events still has its time at risk.
    has_rates = specification.has_baseline and controls is None
    likelihoods = [sequence_likelihood(part, None, sampled=True) for part in model.parts if part.n_events or has_rates]
    rng = generator(seed)
    plans = [_plan(each, compact, controls, rng) for each in likelihoods or [whole_likelihood(model, sampled=True)]]
    export = Export(plans, compact, controls is not None or specification.samples_sets)
    if export.rows > MOST_ROWS:
        raise RemtideError(
            f"The table would take {export.rows:,} rows to build; the limit is {MOST_ROWS:,}. {export.ways_to_shrink}"
        )
    return export


def _plan(likelihood: Likelihood, compact: Compact | None, controls: int | None, rng: np.random.Generator) -> _Plan:
    if isinstance(likelihood, SetLikelihood):
        return _Plan(likelihood, likelihood.rows(), likelihood.count_rows())
    candidates = len(Candidates.of(likelihood))
    if controls is not None:
        rows = likelihood.count(None) * min(controls + 1, candidates)
        return _Plan(likelihood, case_control_rows(likelihood, controls, rng), rows)
    if not (compact and is_mergeable(likelihood.specification)):
        return _Plan(likelihood, all_rows(likelihood), count_rows(likelihood))
    limits.require_memory(
        candidates * 24.0 * (len(likelihood.specification.terms) + 12),
        "Merging every dyad's stretches",
        f"Sample with {option('controls')} in place of {option('compact')}.",
    )
    return _Plan(likelihood, merged_rows(likelihood), count_changed_rows(likelihood))


def _keys(likelihood: Likelihood, rows: Rows) -> list[pl.Series]:
    network = likelihood.network
    sender, receiver = network.pair_names(rows.sender, np.maximum(rows.receiver, 0))
    columns = [
        network.clock.stamps(likelihood.replay.steps.time[rows.step]),
        sender,
        receiver.set(pl.Series(rows.receiver < 0), None),
    ]
    if isinstance(rows, SetRows):
        columns[1:] = set_names(network, rows.sender, rows.sets)
    if likelihood.specification.layers > 1:
        columns.append(pl.Series("type", network.types).gather(rows.layer).set(pl.Series(rows.receiver < 0), None))
    if network.part_of:
        columns.insert(0, pl.repeat(network.part_of.name, len(rows), eager=True).alias("sequence"))
    return columns


def _frame(likelihood: Likelihood, rows: Rows, is_sampled: bool) -> pl.DataFrame:
    specification = likelihood.specification
    offset = rows.values[specification.size :].sum(axis=0)
    columns = [pl.Series("count", rows.count, pl.Int64), pl.Series("log_exposure", rows.log_exposure + offset)]
    has_strata = is_sampled or specification.is_ordinal
    if has_strata or not specification.chooses_dyads:
        columns.append(pl.Series("stratum", rows.stratum).replace(-1, None))
    terms = [pl.Series(name, values) for name, values in zip(specification.names, rows.values, strict=False)]
    if has_strata and specification.has_baseline and specification.chooses_dyads:
        # Within a stratum the baseline cancels, and conditional-logit software refuses it.
        del terms[0]
    return pl.DataFrame([*_keys(likelihood, rows), *columns, *terms])


def _without_repeats(frames: Iterator[pl.DataFrame]) -> pl.DataFrame:
    """Rows with the same statistics as one, with their counts and exposures added."""

    def merge(parts: list[pl.DataFrame]) -> pl.DataFrame:
        limits.require_memory(
            3.0 * sum(part.estimated_size() for part in parts),
            "Merging identical rows",
            f"Few are identical, so stream the table to a file with export, and without {option('compact')}.",
        )
        frame = pl.concat(parts)
        keys = [name for name in frame.columns if name not in ("count", "log_exposure")]
        total = pl.col("log_exposure").exp().sum().log()
        return frame.group_by(keys, maintain_order=True).agg(pl.col("count").sum(), total).select(frame.columns)

    parts: list[pl.DataFrame] = []
    for frame in frames:
        parts.append(merge([frame.drop("sequence", "time", "sender", "receiver", "type", strict=False)]))
        if sum(part.height for part in parts) > 2 * parts[0].height + _UNMERGED_ROWS:
            parts = [merge(parts)]
    return merge(parts)


def _write_csv(frames: Iterator[pl.DataFrame], path: Path) -> int:
    written = 0
    with path.open("wb") as file:
        for number, frame in enumerate(frames):
            file.write(csv_text(frame, header=not number).encode())
            written += frame.height
    return written


def _write_parquet(frames: Iterator[pl.DataFrame], path: Path) -> int:
    """Piece by piece, then joined by polars' streaming engine, which never holds them all."""
    folder = path.with_suffix(".parts")
    folder.mkdir()
    try:
        heights = []
        for number, frame in enumerate(frames):
            frame.write_parquet(folder / f"{number:09}", compression="lz4", statistics=False)
            heights.append(frame.height)
        pl.scan_parquet(sorted(folder.iterdir()), glob=False).sink_parquet(path)
        return sum(heights)
    finally:
        shutil.rmtree(folder)


def statistics_table(model: Model) -> pl.DataFrame:
    """What an event would have seen, for every dyad at risk at every time point."""
    if model.members:
        return pl.concat([statistics_table(part) for part in model.parts if part.n_events], rechunk=False)
    if model.specification.chooses_sets:
        table = plan_export(model.settling(sets=SetSampling(controls=1)), None, None, None).collect()
        return table.filter(count=1).drop("count", "log_exposure", "stratum")
    if not model.specification.chooses_dyads:
        ordinal = resolved_again(replace(model.specification, timing="ordinal"), model.events.network)
        table = plan_export(replace(model, specification=ordinal), None, None, None).collect()
        return table.drop("count", "log_exposure")
    likelihood = whole_likelihood(model, sampled=True)
    steps = likelihood.replay.steps_with_events()
    size = len(steps) * len(Candidates.of(likelihood))
    limits.require_memory(
        size * (10.0 * len(model.specification.terms) + 60),
        f"A table of {size:,} rows",
        f"Ask for less with {option('start')}, {option('end')} or {option('risk_set')}.",
    )
    shown = [(at, term.name) for at, term in enumerate(model.specification.terms) if term.factors]
    frames = (
        pl.DataFrame([*_keys(likelihood, rows), *(pl.Series(name, rows.values[at]) for at, name in shown)])
        for rows in dyad_rows(likelihood, steps)
    )
    return pl.concat(frames, rechunk=False)
