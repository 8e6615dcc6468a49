"""Learning what persists, from forecasts of the latest batches that could have been made before each of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from remtide.data.events import records_between
from remtide.engine.evidence import Evidence
from remtide.engine.snapshot import Snapshot
from remtide.likelihoods.building import program_of, state_at
from remtide.prediction.forecasting.averages import Averages, Contacts, half_lives_for
from remtide.prediction.forecasting.bursts import BurstRegression
from remtide.prediction.forecasting.episodes import Togetherness, share_answered, togetherness
from remtide.prediction.forecasting.origin import recent_events
from remtide.prediction.forecasting.pace import Pace
from remtide.prediction.forecasting.persistence import Coefficients, Columns, Predictors, lasting_coefs
from remtide.prediction.forecasting.presence import Presence
from remtide.statespace.run import Run
from remtide.support.arrays import Array, pair_ends, pair_keys, positions_in, taken

# Origins are taken from the latest on, until their batches hold so many events.
_EVENTS_WANTED = 40_000
_FEWEST_ORIGINS = 8
_MOST_ORIGINS = 40
_OLDEST_WEIGHT = 0.1  # of an origin, as a share of the latest one's

# Rows, over all origins.
_BUSY_ROWS = 10_000
_IDLE_ROWS = 10_000
_STRANGER_ROWS = 6_000
_ORIGINS_IN_FULL = 4  # the latest, whose known dyads all show which are active together
_MOST_IN_FULL = 100_000  # dyads of one such origin

# The prior. Every column but the constants is a logarithm.
_SLOPE_SD = 0.25
_CONSTANT_SD = 2.0
_LEVEL_SD = 10.0
_USUAL_LOG_ODDS = -2.0


@dataclass(frozen=True)
class Persistence:
    half_lives: Array
    near: Coefficients  # for the next batch
    far: Coefficients  # for that `reach` batches ahead
    reach: int
    together: Togetherness

    def ahead(self, batches: float) -> Coefficients:
        """Linear in the log of the number of batches, as far as that was learned."""
        share = np.log(np.clip(batches, 1, self.reach)) / np.log(max(self.reach, 2))
        return self.near.towards(self.far, float(share))


@dataclass(frozen=True, eq=False)
class _Case:
    """A past batch, and what was known at an origin before it."""

    predictors: Predictors
    presence: Presence
    batch: int  # as the presence numbers it
    keys: Array  # of the dyads that had events, in order
    counts: Array

    def counts_of(self, keys: Array) -> Array:
        return taken(self.counts, positions_in(self.keys, keys), 0)

    def listed(self) -> Array:
        """The keys of the dyads that are at risk, if those are listed, and otherwise of the known ones."""
        presence = self.presence
        if presence.risk.pairs is not None:
            return presence.risk.keys(presence.network)
        averages = self.predictors.averages
        keys = averages.contacts.keys[averages.is_known]
        return keys if presence.network.directed else keys[np.less_equal(*pair_ends(keys))]


@dataclass(frozen=True)
class _Rows:
    """A sample of one case's dyads."""

    counts: Array
    columns: Columns
    shares: Array  # of the batch for which each was at risk
    weights: Array


def learn_persistence(run: Run, horizon: int) -> Persistence:
    """It takes no seed: the rows are sampled in one fixed way, so that the same data give the same chances."""
    rng = np.random.default_rng(0)
    whole = len(run.table) - run.is_half_filled
    reach = int(np.clip(horizon, 1, max(whole // 3, 1)))
    events_back = np.cumsum(run.counts[:whole][::-1])
    wanted = int(np.clip(np.searchsorted(events_back, _EVENTS_WANTED) + 1, _FEWEST_ORIGINS, _MOST_ORIGINS))
    origins = {lead: range(max(whole - lead + 1 - wanted, 1), whole - lead + 1) for lead in {1, reach}}
    half_lives = half_lives_for(whole)

    samples: dict[int, list[_Rows]] = {lead: [] for lead in origins}
    in_full = []
    for lead, origin, case in _cases(run, origins, half_lives):
        if len(case.counts):
            weight = _OLDEST_WEIGHT ** ((origins[lead][-1] - origin) / wanted)
            samples[lead].append(_sampled(case, len(origins[lead]), weight, rng))
        if lead == 1 and origin >= whole - _ORIGINS_IN_FULL:
            in_full.append(case)
    blank = _blank_columns(run, half_lives)
    near = _regression(samples[1], blank, None)
    far = near if reach == 1 else _regression(samples[reach], blank, near)
    return Persistence(half_lives, near, far, reach, _togetherness(in_full, near))


def _cases(run: Run, origins: dict[int, range], half_lives: Array) -> Iterator[tuple[int, int, _Case]]:
    """For each lead, in batches, and each of its origins, which is the number of batches observed before it."""
    in_order = sorted({origin for own in origins.values() for origin in own})
    if not in_order:
        return
    model = run.model
    events = model.events
    table = run.table
    program = program_of(model)
    first = in_order[0]
    segments = run.schedule.segments(table[first:], model.period.start, model.period.end)
    presence = Presence(events.network, model.risk, Pace.of(program, segments, run.observations.point[-1]))
    coefs = lasting_coefs(model.specification, run.tracking.paths["predicted"].mean)
    averages = Averages.empty(Contacts.before(events.records, events, table, model.period.end), half_lives)
    state = state_at(program, events.records, table["start"][first])
    for origin in in_order:
        start = table["start"][origin]
        state = state.advance(records_between(events.records, state.now, start), start)
        snapshot = Snapshot.of(state, recent_events(events, start))
        averages = averages.at(origin)
        for lead in (lead for lead, own in origins.items() if origin in own):
            batch = origin + lead - 1
            records = records_between(events.records, table["start"][batch], table["end"][batch])
            keys, counts = np.unique(pair_keys(records["sender"], records["receiver"]), return_counts=True)
            predictors = Predictors(averages, snapshot.log_rates(coefs[batch]))
            yield lead, origin, _Case(predictors, presence, batch - first, keys, counts)


def _sampled(case: _Case, origins: int, weight: float, rng: np.random.Generator) -> _Rows:
    """Dyads with events, listed ones without, and strangers. Each is weighted by the inverse of its chance."""
    averages = case.predictors.averages
    listed = case.listed()
    idle = listed[case.counts_of(listed) == 0]
    occasions = taken(averages.occasions[-2], averages.known(*pair_ends(idle)), 0.0)
    parts = [
        _thinned(case.keys, np.ones(len(case.keys)), _BUSY_ROWS // origins, rng),
        _thinned(idle, occasions + occasions.sum() / max(len(idle), 1) + 1e-9, _IDLE_ROWS // origins, rng),
    ]
    if case.presence.risk.pairs is None:
        parts.append(_strangers(case, _STRANGER_ROWS // origins, rng))
    keys, weights = (np.concatenate(column) for column in zip(*parts, strict=True))
    shares = case.presence.of_dyads(*pair_ends(keys), case.batch)
    keys = keys[shares > 0]
    columns = case.predictors.columns(*pair_ends(keys))
    return _Rows(case.counts_of(keys), columns, shares[shares > 0], weight * weights[shares > 0])


def _thinned(keys: Array, sizes: Array, wanted: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """About so many of the keys, in proportion to their sizes, and their weights."""
    chances = np.ones(len(keys)) if len(keys) <= wanted else np.minimum(sizes * wanted / sizes.sum(), 1.0)
    is_kept = rng.random(len(keys)) < chances
    return keys[is_kept], 1 / chances[is_kept]


def _strangers(case: _Case, wanted: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Idle pairs that are not known, and their weights. Busy actors come up more often, since their pairs say more."""
    averages = case.predictors.averages
    network = case.presence.network
    activity = sum(
        np.bincount(ends, averages.occasions[-2], len(network.roster)) for ends in pair_ends(averages.contacts.keys)
    )
    chances = (activity + np.mean(activity) + 1e-9) * network.roster.roles
    chances /= chances.sum(axis=1, keepdims=True)
    senders, receivers = (rng.choice(len(own), wanted, p=own) for own in chances)
    weights = 1 / (wanted * chances[0, senders] * chances[1, receivers])
    if not network.directed:
        weights /= 2
        senders, receivers = np.sort([senders, receivers], axis=0)
    keys = pair_keys(senders, receivers)
    is_stranger = (averages.known(senders, receivers) < 0) & (case.counts_of(keys) == 0)
    keys, rows = np.unique(keys[is_stranger], return_inverse=True)
    return keys, np.bincount(rows, weights[is_stranger], len(keys))


def _blank_columns(run: Run, half_lives: Array) -> Columns:
    """The columns of no dyad at all, which show how many columns there are."""
    events = run.model.events
    averages = Averages.empty(Contacts.before(events.records, events, run.table, -np.inf), half_lives)
    none = np.empty(0, int)
    return Columns.of(averages, none, none, np.empty(0))


def _regression(samples: list[_Rows], blank: Columns, start: Coefficients | None) -> Coefficients:
    """Each batch has a level of its own, since a forecast takes that from the total."""
    rate_sds = np.full(blank.of_rate().shape[1], _SLOPE_SD)
    rate_sds[-blank.own.shape[1]] = _CONSTANT_SD
    odds_sds = np.full(blank.of_odds().shape[1], _SLOPE_SD)
    odds_sds[:2] = _CONSTANT_SD
    centre = Coefficients(np.zeros(len(rate_sds)), np.append(_USUAL_LOG_ODDS, np.zeros(len(odds_sds) - 1)))
    if not samples:
        return centre
    start = start or centre

    counts = np.concatenate([rows.counts for rows in samples])
    order = np.argsort(counts == 0, kind="stable")
    busy = order[: np.count_nonzero(counts)]
    levels = np.repeat(np.eye(len(samples)), [len(rows.counts) for rows in samples], axis=0)
    regression = BurstRegression(
        counts[busy],
        np.hstack([levels, np.vstack([rows.columns.of_rate() for rows in samples])])[order],
        np.vstack([rows.columns.of_odds() for rows in samples])[busy],
        np.concatenate([rows.columns.formula + np.log(rows.shares) + _level(rows, start) for rows in samples])[order],
        np.concatenate([rows.weights for rows in samples])[order],
    )
    no_levels = np.zeros(len(samples))
    sds = np.concatenate([no_levels + _LEVEL_SD, rate_sds, odds_sds])
    prior = Evidence.gaussian(np.concatenate([no_levels, centre.of_rate, centre.of_odds]), np.diag(sds**-2))
    coef = regression.mode(prior, np.concatenate([no_levels, start.of_rate, start.of_odds]))
    return Coefficients(*np.split(coef[len(samples) :], [len(rate_sds)]))


def _level(rows: _Rows, coefficients: Coefficients) -> float:
    """What must be added to the log rates to expect as many bursts as there are dyads with events."""
    logs = coefficients.log_rates(rows.columns) + np.log(rows.shares * rows.weights)
    return float(np.log(rows.weights @ (rows.counts > 0) + 0.5) - np.logaddexp.reduce(logs, initial=-50.0))


def _togetherness(cases: list[_Case], coefficients: Coefficients) -> Togetherness:
    """From consecutive cases. The last one's dyads stand for those of all."""
    if not cases:
        return Togetherness()
    keys = cases[-1].listed()
    senders, receivers = pair_ends(keys)
    # Of a large network, the dyads among a part of its actors will do.
    every = int(np.ceil(np.sqrt(len(keys) / _MOST_IN_FULL))) or 1
    keys = keys[(senders % every == 0) & (receivers % every == 0)]
    ends = pair_ends(keys)
    rates = []
    for case in cases:
        columns = case.predictors.columns(*ends)
        logs = coefficients.log_rates(columns)
        is_listed = columns.is_known | (case.presence.risk.pairs is not None)
        rates.append(np.exp(logs - logs.max(initial=0)) * case.presence.of_dyads(*ends, case.batch) * is_listed)
    is_active = np.array([case.counts_of(keys) > 0 for case in cases])
    first_contacts = [case.keys[case.predictors.averages.known(*pair_ends(case.keys)) < 0] for case in cases]
    directed = cases[-1].presence.network.directed
    return togetherness(keys, np.array(rates), is_active, directed, share_answered(first_contacts))
