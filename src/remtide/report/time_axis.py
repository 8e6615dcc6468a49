"""The axis of time. It never leaves open whether a number is an hour or a day, and marks time that was not observed."""

import datetime as dt
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from remtide.data.clock import DAY, WEEK, Clock
from remtide.data.observation import Observation
from remtide.report.canvas import GREY
from remtide.support.arrays import Array

_MOST_CUTS_MARKED = 70
# For ticks that differ in their years, months, days, hours, minutes and seconds.
_TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
_TICKS_AT_A_NEW_UNIT = ["%Y", "%b\n%Y", "%d %b", "%H:%M\n%d %b", "%H:%M", "%H:%M:%S"]
_CORNERS = ["", "", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y"]


@dataclass(frozen=True)
class TimeAxis:
    """Real dates or numbers. Where whole batches were not observed, the others are set side by side."""

    clock: Clock
    batches: Array
    observation: Observation = field(default_factory=Observation)

    @property
    def _openings(self) -> Array:
        """The first batch, and each one that follows a pause."""
        return np.flatnonzero(np.append(True, self.batches["start"][1:] != self.batches["end"][:-1]))

    @property
    def closed_up(self) -> bool:
        return len(self._openings) > 1

    def place(self, times: Array) -> Array:
        if self.closed_up:
            lengths = self.batches["end"] - self.batches["start"]
            at = np.maximum(np.searchsorted(self.batches["start"], times, "right") - 1, 0)
            return at + np.minimum((times - self.batches["start"][at]) / lengths[at], 1)
        return self.clock.wall(times) / DAY + dates.date2num(dt.datetime(1970, 1, 1)) if self.clock.calendar else times

    @property
    def edges(self) -> Array:
        return self.place(np.append(self.batches["start"], self.batches["end"][-1]))

    @property
    def middles(self) -> Array:
        return (self.edges[:-1] + self.edges[1:]) / 2

    def dress(self, axes: Axes, ticks: int = 6) -> None:
        axes.set_xlim(self.edges[0], self.edges[-1])
        self._mark_unobserved(axes)
        if self.closed_up:
            self._label_batches(axes, ticks)
        elif self.clock.calendar:
            locator: Any = dates.AutoDateLocator(minticks=min(3, ticks - 1), maxticks=ticks + 2)
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(
                dates.ConciseDateFormatter(
                    locator, formats=_TICKS, zero_formats=_TICKS_AT_A_NEW_UNIT, offset_formats=self._corners()
                )
            )
            axes.xaxis.get_offset_text().set_fontsize(8)
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(ticks))
            axes.xaxis.set_major_formatter(lambda time, _: f"{time:,.10g}")

    def _corners(self) -> list[str]:
        """Ticks of months name each January's year, so the year has to stand apart only if there is no January."""
        first, last = self.clock.stamps(np.array([self.batches["start"][0], self.batches["end"][-1]]))
        return [_CORNERS[0], "%Y" if first.year == last.year else "", *_CORNERS[2:]]

    def _label_batches(self, axes: Axes, ticks: int) -> None:
        starts = self.batches["start"]
        marks = self._openings if len(self._openings) > 2 else np.arange(len(starts))
        marks = marks[:: math.ceil(len(marks) / ticks)]
        if not self.clock.calendar:
            axes.set_xticks(marks, [f"{time:,.10g}" for time in starts[marks]])
            return
        is_within_days = bool((self.batches["end"] - starts).min() < 0.9 * DAY)
        stamps = self.clock.stamps(starts[marks])
        names = [f"{stamp:%d %b}" + f"\n{stamp:%H:%M}" * is_within_days for stamp in stamps]
        names[0] = names[0].replace(f"{stamps[0]:%b}", f"{stamps[0]:%b %Y}")
        axes.set_xticks(marks, names)

    def _mark_unobserved(self, axes: Axes) -> None:
        """A line where time is cut out, and hatching where a pause between listed intervals lies within batches."""
        cuts = self._openings[1:]
        if len(cuts) > _MOST_CUTS_MARKED:
            axes.plot([], [], " ", label="unobserved time is cut out")
        elif len(cuts):
            style: dict[str, Any] = {"color": "#c4c4c4", "linewidth": 0.7, "zorder": 0.5}
            axes.vlines(cuts, 0, 1, transform=axes.get_xaxis_transform(), label="unobserved time, cut out", **style)
        span = (self.batches["start"][0], self.batches["end"][-1])
        bounds = np.clip(np.ravel(self.observation.intervals or ())[1:-1], *span)
        pauses = [(begin, end - begin) for begin, end in self.place(bounds).reshape(-1, 2) if end > begin]
        if pauses:
            axes.broken_barh(
                pauses, (0, 1), transform=axes.get_xaxis_transform(), facecolor="none", edgecolor=GREY, hatch="///",
                linewidth=0, label="not observed",
            )  # fmt: skip

    def dress_cycle(self, axes: Axes, cycle: slice) -> None:
        """For one cycle of a season, whose batches stand at 0, 1, 2 and so on."""
        starts = self.batches["start"][cycle]
        span = self.batches["end"][cycle][-1] - starts[0]
        marks = np.arange(len(starts))
        names = [str(1 + mark) for mark in marks]
        if self.clock.calendar:
            pattern = (
                "%H:%M" if span <= 1.1 * DAY else "%a" if span <= 1.1 * WEEK else "%d %b" if span < 300 * DAY else "%b"
            )
            names = [f"{stamp:{pattern}}" for stamp in self.clock.stamps(starts)]
            marks = np.array([at for at in marks if not at or names[at] != names[at - 1]])
        marks = marks[:: math.ceil(len(marks) / (7 if len(names[0]) <= 3 else 4))]
        axes.set_xticks(marks, [names[mark] for mark in marks], fontsize=7)
