"""What a report says and shows, as the contents of its files."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import polars as pl

from remtide.report.findings import changes_in_words, data_in_words, effects_in_words, forecast_in_words
from remtide.report.page import Code, Heading, Item, Picture, Sections, Verdict, page
from remtide.report.sentences import dynamics_in_words, effect_in_words
from remtide.report.verdicts import VERDICTS
from remtide.results.constant import Constant, WithIntervals
from remtide.results.describing import data_picture
from remtide.results.diagnosis import Diagnosis
from remtide.results.dynamic import DynamicFit
from remtide.results.fit_core import TITLES
from remtide.results.forecast import Forecast
from remtide.results.reportable import Reportable
from remtide.results.static import Fit
from remtide.support.errors import RemtideError
from remtide.support.progress import notice
from remtide.support.writing import csv_text

if TYPE_CHECKING:
    from remtide.report.canvas import Figure

Made = TypeVar("Made")

PAGE = "report.html"
SAVED_MODEL = "model.remtide"
_MOST_ROWS_SHOWN = 100
_MOST_SUGGESTIONS_SHOWN = 10
_SIZES = (
    "rate_ratio is for a typical change in the statistic: 1 if it is 0 or 1, and otherwise its standard deviation "
    "among the likely candidates for an event. share is the term's part in the log-likelihood that the effects gain."
)


def report_files(fit: Reportable, forecast: Forecast | None, seed: int, command: str | None) -> dict[str, bytes]:
    """All but the saved model, by their names."""
    files = _Files("", {})
    step = _Step(fit, files)
    findings = step.findings()
    if forecast is not None:
        findings.append(forecast_in_words(forecast.counts(), forecast._run.schedule.describe()))
    diagnosis = files.attempted("The checks", lambda: fit.diagnose(seed))
    opening: Sections = {
        "Findings": [findings, "Ranges are 95% intervals."] if findings else ["The model has no effects to describe."],
        "How well the model fits": [_verdict(diagnosis)] if diagnosis else [files.failures[-1]],
        "The effects": step.figure(),
    }

    picture = files.picture("data", lambda: data_picture(fit._model), "Activity over time, and who deals with whom")
    details: Sections = {"The data": [*picture, fit.events.summary()], **step.details(forecast)}
    for name, companion in fit._companions.items():
        own = _Step(companion, _Files(f"{name}_", files.contents))
        parts = ([Heading(heading), *items] for heading, items in own.details(None).items())
        details[TITLES[name]] = [own.findings(), *own.figure(), *(item for part in parts for item in part)]
    if fit._specification.chooses_sets:
        details[fit.sizes._title] = [fit.sizes._described(), files.table("sizes", fit.sizes.table())]
    if fit._specification.smooths:
        files.table("curves", fit.curves())
    details["Checks of the fit"] = _checks(fit, diagnosis, files)
    paragraph, *references = map(str, fit.methods().blocks)
    files.contents["methods.txt"] = "\n\n".join([paragraph, *references, ""]).rstrip().encode() + b"\n"
    details["Methods, ready to paste"] = [paragraph, Heading("References"), *references]
    details["To reproduce this"] = _reproduction(forecast, seed, command)

    source = ", ".join(fit.events.reading.sources) or "simulated events"
    html = page(f"Relational event model of {source}", data_in_words(fit._model), opening, details)
    return files.contents | {PAGE: html.encode()}


def _verdict(diagnosis: Diagnosis) -> Verdict:
    return Verdict(diagnosis.verdict, VERDICTS[diagnosis.verdict], diagnosis.sentences())


def _reproduction(forecast: Forecast | None, seed: int, command: str | None) -> list[Item]:
    again = f"remtide report {SAVED_MODEL} --out again --seed {seed}"
    if forecast is not None:
        again += f" --forecast {forecast._origin.horizon} --draws {forecast._draws}"
    from_saved: list[Item] = [
        f"The file {SAVED_MODEL} beside this page holds the fit with its events. This command writes the report again "
        "from that file." + " It draws a new forecast, without any scenario." * (forecast is not None),
        Code(again),
    ]
    return (
        [
            "This command read the data, fitted the model and wrote this report. To run it again, add --overwrite.",
            Code(command),
            *from_saved,
        ]
        if command
        else from_saved
    )


class _Files:
    def __init__(self, prefix: str, contents: dict[str, bytes]) -> None:
        """Their names begin with the prefix."""
        self._prefix = prefix
        self.contents = contents
        self.failures: list[str] = []

    def attempted(self, part: str, make: Callable[[], Made]) -> Made | None:
        """None if it fails, with the reason last among `failures`. No part may cost a fit that took hours."""
        try:
            return make()
        except Exception as error:
            self.failures.append(
                f"{part} could not be made: {error if isinstance(error, RemtideError) else repr(error)}"
            )
            notice(self.failures[-1])
            return None

    def table(self, name: str, table: pl.DataFrame) -> pl.DataFrame:
        self.contents[f"{self._prefix}{name}.csv"] = csv_text(table).encode()
        return table

    def picture(self, name: str, draw: Callable[[], "Figure"], description: str) -> list[Item]:
        file = f"{self._prefix}{name}.png"
        if (png := self.attempted(f"The figure {file}", lambda: draw().png())) is None:
            return [self.failures[-1]]
        self.contents[file] = png
        return [Picture(png, description)]


class _Step:
    """What is said of one step of a fit."""

    def __init__(self, fit: Reportable, files: _Files) -> None:
        self._fit = fit
        self._files = files
        # A fit to sampled controls was made so as to avoid the whole risk set, over which the sizes are summed.
        is_sampled = isinstance(fit, Fit) and fit._loglik is None
        self._sizes = None if is_sampled else files.attempted("The effect sizes", fit.effect_sizes)

    def findings(self) -> list[str]:
        fit = self._fit
        if isinstance(fit, DynamicFit):
            largest = [] if self._sizes is None else effects_in_words(fit._model, self._sizes, most=1)
            return [*largest, *changes_in_words(fit._run)]
        return self._sentences()[:3] if self._sizes is None else effects_in_words(fit._model, self._sizes)

    def _sentences(self) -> list[str]:
        fit = self._fit
        if not isinstance(fit, WithIntervals):
            return []
        rows = enumerate(fit.table().select("estimate", "lower", "upper").rows())
        is_of_a_curve = fit._specification.is_of_a_curve
        sentences = [effect_in_words(fit.model, at, *values) for at, values in rows if not is_of_a_curve[at]]
        return sentences + fit._curve_sentences()

    def figure(self) -> list[Item]:
        fit = self._fit
        if isinstance(fit, DynamicFit):
            caption = "Each path is the lasting level of a coefficient, estimated from all of the batches."
            return [
                *self._files.picture("effects", fit.plot, "Each effect's path over time with its 95% band"),
                caption,
            ]
        assert isinstance(fit, Constant)
        return self._files.picture("effects", fit.plot, "The estimates")

    def details(self, forecast: Forecast | None) -> Sections:
        fit = self._fit
        sections = self._of_paths(fit, forecast) if isinstance(fit, DynamicFit) else self._of_constant_effects()
        if self._sizes is not None and self._sizes.height:
            sections["How much each term matters"] = [self._files.table("effect_sizes", self._sizes), _SIZES]
        if found := fit._varying_about():
            by = found[0].by
            self._files.table(f"{by}s", fit._by_group(by, 0.95))
            picture = self._files.picture("forest", fit.plot_forest, f"Each {by}'s own effects with their intervals")
            lead = (
                f"Each {by}'s estimates are shrunk towards the mean. sd is how far the true effects spread about that."
            )
            sections[f"How the {by}s differ"] = [*picture, lead, self._files.table("spread", fit.spread())]
        return sections

    def _of_constant_effects(self) -> Sections:
        fit = self._fit
        assert isinstance(fit, Constant)
        self._files.table("estimates", fit.table())
        blocks: list[Item] = [block for block in fit._own_blocks() if isinstance(block, pl.DataFrame) or block]
        sentences = self._sentences()
        return {"The model and its estimates": [*blocks, Heading("As rate ratios"), sentences] if sentences else blocks}

    def _of_paths(self, fit: DynamicFit, forecast: Forecast | None) -> Sections:
        files = self._files
        files.table("states", fit.states())
        files.table("batches", fit.batches())
        files.table("changes", fit.changes())
        lead, *parts = dynamics_in_words(fit._run)
        counts = files.picture("counts", forecast.plot if forecast else fit.plot_counts, "Events in each batch")
        sections: Sections = {
            "The model": [fit._described(), *(fit._individual_blocks() if fit.random_sd else ())],
            "Which effects change, and when": [
                fit.sentences(),
                "Below are the lasting levels of the coefficients. p_constant tests that one does not change.",
                fit.table(),
                lead,
                parts,
            ],
        }
        if forecast is None:
            return sections | {"Events in each batch": counts}
        table = files.table("forecast", forecast.counts()).head(_MOST_ROWS_SHOWN)
        return sections | {"Forecast": [*counts, forecast._described(), table, forecast.warning]}


def _checks(fit: Reportable, diagnosis: Diagnosis | None, files: _Files) -> list[Item]:
    items: list[Item] = list(diagnosis.notes) if diagnosis else []
    if diagnosis and (simulated := diagnosis.goodness_of_fit):
        files.table("goodness_of_fit", simulated.table())
        picture = files.picture("goodness_of_fit", simulated.plot, "Observed against simulated statistics")
        items += [Heading("Simulated networks"), *picture, *simulated.summary().blocks]
    if diagnosis and (tests := diagnosis.form_tests):
        files.table("form_tests", tests.table())
        picture = files.picture("form_tests", tests.plot, "Each term's cumulative scores") if tests._tests else []
        items += [Heading("The form of each term"), *picture, *tests.summary().blocks]
    if diagnosis and (tried := diagnosis.suggestions) is not None and tried.height:
        lead = f"Score tests of {tried.height} usual terms, the strongest first. A p-value is that of its term alone."
        items += [Heading("Terms that are left out"), lead, files.table("suggestions", tried)[:_MOST_SUGGESTIONS_SHOWN]]
    residuals = files.attempted("The checks of the residuals", fit.checks)
    return [*items, Heading("Residuals"), files.failures[-1] if residuals is None else residuals]
