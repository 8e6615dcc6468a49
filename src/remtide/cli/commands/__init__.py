"""The commands."""

from cyclopts import App

import remtide as rt
from remtide.cli.commands.backtesting import backtest
from remtide.cli.commands.fitting import example, fit, update
from remtide.cli.commands.generating import export, simulate
from remtide.cli.commands.looking import describe, effects
from remtide.cli.commands.predicting import predict, score
from remtide.cli.commands.publishing import check, report, table

app = App(
    name="remtide",
    version=rt.__version__,
    help_format="markdown",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
    help="""Relational event models whose effects change over time.

For example:

    remtide example --out results
    remtide describe mail.csv
    remtide fit mail.csv --batch 1mo --forecast 3 --out results
""",
)

for command in (
    fit,
    example,
    describe,
    effects,
    update,
    backtest,
    predict,
    score,
    simulate,
    export,
    check,
    table,
    report,
):
    app.command(command)
