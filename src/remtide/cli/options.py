"""Options that several commands share, and their translation to the API's."""

import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, make_dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter

import remtide as rt
from remtide.likelihoods.options import declared_options
from remtide.support.aliases import Executor

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
MODEL = Group("Model", sort_key=1)
Files = Annotated[
    list[Path], Parameter(negative="", help="Files of events: text, workbooks, Parquet, JSON, R, Stata or SPSS.")
]
Feedback = Literal["bounded", "held", "free"]
EffectsScript = Annotated[
    Path | None, Parameter(group=MODEL, help="A Python script that defines effects of your own. It is run first.")
]
OfSequence = Annotated[str | None, Parameter(help="Of a fit to sequences, the one that goes on.")]
_COLUMNS = (
    "time",
    "sender",
    "receiver",
    "weight",
    "type",
    "date",
    "message",
    "participant",
    "duration",
    "ends",
    "sequence",
)
_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " "}  # these are awkward to type in a shell


@Parameter(name="*", group=Group("Reading", sort_key=2))
@dataclass(kw_only=True)
class Source:
    time: str | None = None
    """The time column, if it is not called time, timestamp, datetime or date. Any column can also be given by its
    position, counting from 0."""
    sender: str | None = None
    "The sender column, if it is not called sender, from, source or actor1."
    receiver: str | None = None
    "The receiver column, if it is not called receiver, to, target or actor2."
    weight: str | None = None
    "A column of weights."
    type: str | None = None
    "A column of event types."
    date: str | None = None
    "The column of dates, if the time column holds only the time of day."
    actors: Path | None = None
    "A table of actor, optional time, enter and leave, and attributes."
    dyads: Path | None = None
    "A table of sender, receiver, optional time, and attributes; or an adjacency matrix."
    context: Path | None = None
    "A table of time and series that hold for all dyads."
    roster: Literal["table", "events"] = "table"
    "Who is at risk: everyone in the actors table, or only those who have events."
    missing: Literal["error", "fill"] = "error"
    "Refuse unknown attributes, or fill them with the mean or a category of their own."
    time_format: str | None = None
    "dmy, mdy, ymd, unix, unix_ms, excel, number, or a pattern such as '%d/%m/%Y %H:%M'."
    timezone: str | None = None
    "Such as Europe/Paris."
    time_unit: str | None = None
    "What times that are plain numbers count, such as s, 20s, min or d."
    time_origin: str | None = None
    "The moment of time 0, such as '2024-03-01 08:00'."
    resolution: str | None = None
    "The tick that each time stands for, such as 20s or 1."
    split_receivers: str | None = None
    "The separator in cells that list several receivers."
    separator: str | None = None
    "The character between cells, or tab or space."
    encoding: str | None = None
    "Of a text file, such as cp1251."
    undirected: Flag = False
    "Events join pairs with no direction."
    self_loops: Flag = False
    "Keep events from an actor to itself."
    two_mode: Flag = False
    "Senders and receivers are different kinds of actor."
    message: str | None = None
    "A column that says which rows are one message, or one meeting."
    participant: str | None = None
    "For meetings, the column of who took part, in place of sender and receiver. It goes with --message."
    duration: str | None = None
    "A column of how long each event lasts. One called duration is used unasked, where that is safe."
    no_duration: Flag = False
    "Take every event as an instant, whatever columns there are."
    ends: str | None = None
    "A column of the times at which events end."
    duration_unit: str | None = None
    "What durations that are plain numbers count, such as s or min."
    join: Flag = False
    "Make one event of a dyad's records that touch or overlap."
    one_at_a_time: Flag = False
    "An actor who is in an event cannot have another until that has ended."
    sequence: str | None = None
    "A column that keeps separate histories apart, such as those of teams; or file, for one in each."
    sequences: Path | None = None
    "A table of sequence, optional start, end and time, and attributes."
    between: tuple[str, str] | None = None
    "Keep only the events from the first time up to the second."
    top_actors: int | None = None
    "Keep only the events among this many busiest actors."
    hours: tuple[float, float] | None = None
    "Keep only these hours of each day, such as 9 19."
    weekdays: str | None = None
    "Keep only these days of the week, such as Mon-Fri."
    during: Path | None = None
    "A table of start and end: the intervals in which the network was observed, and will be in a forecast."
    stream: Flag = False
    "Read sorted files a batch at a time, for those larger than memory."

    def read(self, files: list[Path]) -> "rt.Events":
        own = ("undirected", "no_duration", "between", "top_actors", "hours", "weekdays", "during", "stream")
        options = {name: value for name, value in asdict(self).items() if name not in own}
        options |= {role: int(options[role]) for role in _COLUMNS if (options[role] or "").isdecimal()}
        options["separator"] = _SEPARATOR_WORDS.get(options["separator"], self.separator)
        if self.no_duration:
            if self.duration is not None:
                raise rt.RemtideError("Give --duration or --no-duration, not both.")
            options["duration"] = False
        events = (rt.scan_events if self.stream else rt.read_events)(files, directed=not self.undirected, **options)
        if self.between:
            events = events.between(*self.between)
        if self.top_actors is not None:
            events = events.top_actors(self.top_actors)
        if self.hours:
            events = events.during_hours(*self.hours)
        if self.weekdays is not None:
            events = events.during_weekdays(self.weekdays)
        if self.during is not None:
            events = events.during(self.during)
        return events


def _model_option_fields() -> list[tuple[str, Any, Any]]:
    """The API's options of a model. A shell has only text, so one that is not a choice among words is taken as that."""
    fields = []
    for name, (annotation, option) in declared_options().items():
        is_choice = any(get_origin(member) is Literal for member in get_args(annotation))
        parameter = Parameter(help=option.meaning, allow_leading_hyphen=not is_choice)
        fields.append((name, Annotated[annotation if is_choice else str | None, parameter], option.default))
    return fields


_OptionsOfAModel: Any = make_dataclass("_OptionsOfAModel", _model_option_fields(), kw_only=True)


@Parameter(name="*", group=MODEL)
@dataclass(kw_only=True)
class Modelling(_OptionsOfAModel):
    formula: str | None = None
    """Effects joined by +, such as 'inertia(scaling="std") + reciprocity()'. By default, log inertia,
    reciprocity, sender out-degree and receiver in-degree, within a window that is chosen from the data."""

    def options(self) -> dict[str, Any]:
        return asdict(self)


@Parameter(name="*", group=Group("Batches", sort_key=1))
@dataclass(kw_only=True)
class Batching:
    batch: str | None = None
    "1h, 1d, 1w, 1mo, a number, or edges joined by commas. By default a length is chosen."
    period: Annotated[list[str] | None, Parameter(negative="")] = None
    "Seasons in batches, such as 24,168. By default the calendar's are tried."
    dynamics: Literal["auto", "ar", "discount"] | None = None
    "Learn how effects move (the default); an estimated autoregression; or the paper's discount."
    discount: str | None = None
    "The paper's filter with this discount, such as 0.99, or learn."
    constant: Annotated[list[str] | None, Parameter(negative="")] = None
    "A term that does not move. Repeat it for more."
    change: Annotated[list[str] | None, Parameter(negative="")] = None
    "The time of a known sudden change. Repeat it for more."
    scheduler: str | None = None
    "The address of a Dask scheduler. It and its workers need remtide installed."

    def options(self) -> dict[str, Any]:
        batch = self.batch.split(",") if self.batch and "," in self.batch else self.batch
        periods = None if self.period is None else numbers(",".join(self.period), "--period")
        return {"batch": "auto" if batch is None else batch, "period": periods, "dynamics": self._dynamics()}

    @property
    def asks_for_batches(self) -> bool:
        return replace(self, scheduler=None) != Batching()

    def _dynamics(self) -> "rt.Drift | rt.Discount":
        if self.discount is None and self.dynamics != "discount":
            transition: Literal["ar"] | None = "ar" if self.dynamics == "ar" else None
            return rt.Drift(constant=self.constant or (), changes=self.change or "auto", transition=transition)
        if self.constant or self.change or self.dynamics in ("auto", "ar"):
            raise rt.RemtideError("A discount cannot be combined with --constant, --change or other --dynamics.")
        return rt.Discount("learn" if self.discount == "learn" else numbers(self.discount or "0.99", "--discount")[0])

    @contextmanager
    def executor(self) -> Iterator[Executor | None]:
        if self.scheduler is None:
            yield None
            return
        try:
            from distributed import Client

            client = Client(self.scheduler, timeout=10, set_as_default=False)
        except ImportError as error:
            raise rt.RemtideError(
                '--scheduler needs the extra "dask". In a clone of remtide: pip install ".[dask]"'
            ) from error
        except (OSError, ValueError) as error:
            raise rt.RemtideError(f"Cannot reach a Dask scheduler at {self.scheduler}: {error}") from error
        with client:
            yield client


def is_saved_model(files: list[Path], *options_of_events: object) -> bool:
    """Whether the first file is one. It is refused together with any of the options that only events can take."""
    is_saved = files[0].suffix == ".remtide"
    if is_saved and any(options_of_events):
        raise rt.RemtideError(
            "A saved model has its own events, formula and options. Leave those out, or give the events instead."
        )
    return is_saved


def updatable(fit: "rt.Fit | rt.DynamicFit | rt.BayesFit | rt.LassoFit") -> "rt.Fit | rt.DynamicFit":
    if not isinstance(fit, rt.Fit | rt.DynamicFit):
        raise rt.RemtideError(f"A {fit._kind} fit cannot take in later events. Fit it again to all of them.")
    return fit


def define_effects(script: Path | None) -> None:
    """Run a user's script, so that the effects which it defines can be used."""
    if script is None:
        return
    try:
        runpy.run_path(str(script))
    except rt.RemtideError:
        raise
    except Exception as error:
        raise rt.RemtideError(f"Cannot run {script}: {error!r}") from error


@Parameter(name="*", group=Group("Output", sort_key=0))
@dataclass(kw_only=True)
class Output:
    out: Path | None = None
    "Where to write the results."
    overwrite: Flag = False
    "Replace results that are already there."
    json: Flag = False
    "Print JSON, and nothing else."


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.strip("[]()").replace(",", " ").split() or [""]]
    except ValueError:
        raise rt.RemtideError(f"{flag} takes numbers joined by commas, not {text!r}.") from None
