"""A picture of events before any model: activity over time, and who deals with whom."""

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from remtide.data.clock import DAY, HOUR, WEEK, Clock, Length, round_lengths
from remtide.data.events import Events
from remtide.data.observation import Observation
from remtide.data.period import Schedule
from remtide.report.canvas import BLUE, INK, PALE_BLUES, Figure, corners, label, legend, plain_style, title
from remtide.report.time_axis import TimeAxis
from remtide.support.arrays import Array

_MOST_BARS = 160
_CALENDAR_BARS = {"second": 1, "minute": 60, "ten minutes": 600, "hour": HOUR, "day": DAY, "week": WEEK}
_LONG_BARS = {"month": "1mo", "year": "1y", "ten years": "10y"}
_MOST_ACTORS = 30  # on each side of the matrix
_NAME_WIDTH = 22


def picture(over_time: Events, among: Events, of_time: str, of_actors: str) -> Figure:
    """The two may be different events, such as all sequences and the largest. The last two arguments say which."""
    made = Figure(figsize=(9, 9.2))
    above = made.add_axes((0.09, 0.76, 0.88, 0.17))
    below = made.add_axes((0.25, 0.16, 0.51, 0.5))
    _activity(above, over_time, of_time)
    _matrix(made, below, among, of_actors)
    if above.get_legend_handles_labels()[0]:
        legend(made)
    return made


def _bar(clock: Clock, span: float) -> tuple[str, Length]:
    """The shortest usual length of which the span holds no more than can be drawn."""
    tick = clock.tick_size
    if clock.calendar:
        lengths = {name: Length(size) for name, size in _CALENDAR_BARS.items()}
        lengths |= {name: clock.length(text, "bar") for name, text in _LONG_BARS.items()}
    else:
        smallest = tick or 10.0 ** np.floor(np.log10(span / _MOST_BARS))
        lengths = {f"{each.size:,.10g} units of time": each for each in round_lengths(smallest)}
    fitting = (pair for pair in lengths.items() if pair[1].size >= max(span / _MOST_BARS, tick))
    return next(fitting, list(lengths.items())[-1])


def _activity(axes: Axes, events: Events, which: str) -> None:
    leading, trailing = events.strays
    times = events.records["time"][leading : len(events) - trailing]
    clock = events.clock
    start, end = float(times[0]), clock.just_after(float(times[-1]))
    name, length = _bar(clock, max(end - start, 1e-9))
    # A pause is shown in its true length here, unless it is nights or weekends that were not observed.
    regular = Observation(events.observation.hours, events.observation.weekdays)
    bars = Schedule(clock, regular, length, start).batches(start, end)
    counts = np.searchsorted(times, bars["end"]) - np.searchsorted(times, bars["start"])
    time = TimeAxis(clock, bars, events.observation)
    plain_style(axes)
    axes.fill_between(corners(time.edges), np.repeat(counts, 2), color="#e2e2e2", linewidth=0)
    axes.plot(corners(time.edges), np.repeat(counts, 2), color=INK, linewidth=0.9)
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,.10g}")
    title(axes, f"Events per {name}{which}", width=110)
    time.dress(axes, 8)


def _busiest(counts: Array) -> Array:
    order = np.argsort(-counts, kind="stable")[:_MOST_ACTORS]
    return order[counts[order] > 0]


def _grouped(profiles: Array) -> Array:
    """An order of the rows in which those with like partners stand together."""
    from scipy.cluster import hierarchy

    if len(profiles) < 3:
        return np.arange(len(profiles))
    roots = np.sqrt(profiles / np.maximum(profiles.sum(axis=1, keepdims=True), 1))
    return hierarchy.leaves_list(hierarchy.linkage(roots, "average", optimal_ordering=True))


def _matrix(made: Figure, axes: Axes, events: Events, which: str) -> None:
    roster = events.roster
    ends = [events.records[side] for side in ("sender", "receiver")]
    sent, received = (np.bincount(codes, minlength=len(roster)) for codes in ends)
    sides = [_busiest(sent + received)] * 2
    if roster.two_mode:
        # The busiest of the two modes may have little to do with each other.
        senders = _busiest(sent)
        sides = [senders, _busiest(np.bincount(ends[1][np.isin(ends[0], senders)]))]
    places = np.full((2, len(roster)), -1)
    for place, actors in zip(places, sides, strict=True):
        place[actors] = np.arange(len(actors))
    rows, columns = places[0, ends[0]], places[1, ends[1]]
    is_shown = (rows >= 0) & (columns >= 0)
    counts = np.zeros((len(sides[0]), len(sides[1])))
    np.add.at(counts, (rows[is_shown], columns[is_shown]), 1)
    if not events.directed:
        counts += counts.T - np.diag(np.diag(counts))
    if roster.two_mode:
        orders = [_grouped(counts), _grouped(counts.T)]
    else:
        both_ways = counts + counts.T
        orders = [_grouped(both_ways + np.diag(both_ways.max(axis=1)))] * 2

    shades = colors.LinearSegmentedColormap.from_list("shades", [PALE_BLUES[0], BLUE, INK])
    norm = colors.LogNorm(1, max(counts.max(), 2))
    image = axes.imshow(np.ma.masked_equal(counts[np.ix_(*orders)], 0), cmap=shades, norm=norm, aspect="auto")
    for axis, actors, order in zip((axes.yaxis, axes.xaxis), sides, orders, strict=True):
        names = [label(name, _NAME_WIDTH, lines=1) for name in roster.names.gather(actors[order])]
        axis.set_ticks(np.arange(len(names)), names, fontsize=7, parse_math=False)
    axes.tick_params(length=0)
    axes.tick_params(axis="x", labelrotation=90)
    if events.directed:
        axes.set_ylabel("sender", fontsize=9)
        axes.set_xlabel("receiver", fontsize=9)
    scale = made.colorbar(image, made.add_axes((0.79, 0.16, 0.015, 0.45)))
    scale.ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
    scale.ax.yaxis.set_major_formatter("{x:,.10g}")
    scale.ax.yaxis.set_minor_locator(ticker.NullLocator())
    scale.ax.tick_params(labelsize=8)
    scale.set_label("events", fontsize=9)
    whom = "all actors" if is_shown.all() else f"the busiest actors, with {is_shown.mean():.0%} of the events"
    title(axes, f"Who deals with whom{which}: {whom}", width=80)
