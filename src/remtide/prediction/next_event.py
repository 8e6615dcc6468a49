"""Who is next: the likeliest candidates after a history, and how later events ranked among theirs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from remtide.data.events import EVENT
from remtide.data.messages import set_names
from remtide.data.period import SEGMENT
from remtide.data.risk import on_ticks
from remtide.data.roster import RECEIVER, SENDER
from remtide.effects.model import Model
from remtide.effects.smooths import Shape
from remtide.engine.choosing import Chooser, Ranks, spread_out
from remtide.engine.replay import Replay
from remtide.engine.state import State
from remtide.engine.statistics import statistics_of
from remtide.likelihoods.building import period_likelihood, period_replay, program_of, state_at
from remtide.likelihoods.exact import Likelihood
from remtide.likelihoods.of_sets import SetLikelihood, by_message
from remtide.support.arrays import Array
from remtide.support.errors import RemtideError, check_choice, option
from remtide.support.progress import track

Among: TypeAlias = Literal["receivers", "dyads", "senders", "sets"]


@dataclass(frozen=True, eq=False)
class Rates:
    """A model with the coefficients under which it is read."""

    model: Model
    coefs: Array  # [batch, coefficient]
    actor_effects: Array | None = None

    def with_curves_fixed(self) -> "Rates":
        """The same rates with each curve as one column, which is many times faster to read. There is one batch."""
        specification = self.model.specification
        if not specification.free_smooths:
            return self
        (coef,) = self.coefs
        shapes = {each.label: Shape(tuple(coef[list(each.columns)].tolist()), (), ()) for each in specification.smooths}
        model = self.model.settling(shapes=shapes)
        strengths = np.ones(model.specification.size)
        is_plain = [model.specification.smooth_at(at) is None for at in range(len(strengths))]
        strengths[is_plain] = coef[~specification.is_of_a_curve]
        return replace(self, model=model, coefs=strengths[None])


def candidates_of(model: Model, among: Among | None) -> Among:
    """What an event is ranked among: as asked, or else its sender's receivers if the model has such."""
    specification = model.specification
    possible: list[Among] = ["receivers", "dyads"]
    reason = f"this model does not say {specification.unsaid}"
    if specification.models_ends:
        possible = ["dyads"]
        reason = "an end is ranked among the events that were going on"
    elif specification.samples_sets:
        possible = ["sets"]
        reason = "this model is of whole sets"
    elif not model.events.directed:
        possible = ["dyads"]
        reason = "undirected events have no sender"
    elif specification.unsaid:
        possible = ["receivers" if RECEIVER in specification.chosen_sides else "senders"]
    else:
        reason = f"that is the choice of {option('model', 'multicast' if among == 'sets' else 'sender')}"
    if among is None:
        return possible[0]
    check_choice("among", among, get_args(Among))
    if among not in possible:
        raise RemtideError(f"Events cannot be ranked among {among}: {reason}. Use {option('among', possible[0])}.")
    return among


def ranked_events(rates: Rates, edges: list[float], among: Among) -> pl.DataFrame:
    """The events between the edges of the batches, with their rank, candidates and log_probability.

    As in the Temporal Graph Benchmark, an event is not ranked against the others of its choice, which are right too.
    """
    model = rates.model
    if model.specification.chooses_sets:
        likelihood = period_likelihood(model, edges)
        coefs = np.broadcast_to(rates.coefs, (len(edges) - 1, likelihood.size))
        tables = [ranked_sets(likelihood, batch, coef) for batch, coef in enumerate(coefs) if likelihood.count(batch)]
        return pl.concat(tables).drop("tied") if tables else pl.DataFrame()
    replay = period_replay(model, edges)
    if model.specification.family.counts == "messages":
        replay, _ = by_message(replay)
    ranks = Chooser(replay, rates.coefs, rates.actor_effects, among == "dyads").ranks(replay.steps_with_events())
    above, tied, others = _others_of_the_choice(ranks, among, model.specification.layers_of(ranks.events))
    events = model.events
    records = ranks.events
    keys = [events.clock.stamps(records["time"]), *events.pair_names(records["sender"], records["receiver"])]
    if model.specification.layers > 1:
        keys.append(pl.Series("type", events.types).gather(records["type"]))
    return pl.DataFrame(keys).with_columns(
        rank=1 + (ranks.above - above) + (ranks.tied - 1 - tied) / 2,
        candidates=(ranks.candidates - others).astype(np.int64),
        log_probability=ranks.log_probability,
    )


def ranked_sets(likelihood: Likelihood, batch: int, coef: Array, most: int | None = None) -> pl.DataFrame:
    """Of a batch's messages, or of so many evenly spaced ones: each receiver, or where sets are sampled each set.

    Beside its keys a row has its rank, tied and candidates; the log_probability of its whole set; and as its size, the
    number of rows that share that.
    """
    assert isinstance(likelihood, SetLikelihood)
    steps = likelihood.replay.steps_of(batch)
    found = likelihood.ranked(coef, steps if most is None else steps[spread_out(len(steps), most)])
    senders = likelihood.replay.first_senders(found.message)
    network = likelihood.network
    if found.receiver is None:
        keys = set_names(network, senders, likelihood.sets.take(found.message))
    else:
        keys = network.pair_names(senders, found.receiver)
    return pl.DataFrame([network.clock.stamps(likelihood.replay.steps.time[found.message]), *keys]).with_columns(
        rank=found.above + (found.tied + 1) / 2,
        tied=found.tied,
        candidates=found.candidates,
        log_probability=found.log_probability,
        size=np.bincount(found.message)[found.message],
    )


def _others_of_the_choice(ranks: Ranks, among: Among, layers: Array) -> Array:
    """[(above, tied, in all), event]: the other candidates that had an event in the same choice."""
    columns = {"choice": ranks.choice, "sender": ranks.events["sender"].copy(), "above": ranks.above}
    if among != "senders":
        columns |= {"receiver": ranks.events["receiver"].copy(), "layer": layers.copy()}
    events = pl.DataFrame(columns)
    # Candidates stand in the order of how many are above them, and those with equally many are tied.
    counted = events.unique().with_columns(
        higher=pl.col("above").rank("min").over("choice") - 1,
        tied=pl.len().over("choice", "above") - 1,
        others=pl.len().over("choice") - 1,
    )
    joined = events.join(counted, on=events.columns, maintain_order="left")
    return joined.select("higher", "tied", "others").to_numpy().T.astype(float)


@dataclass(frozen=True, eq=False)
class NextEvent:
    """The event that would come first after all that a model holds."""

    rates: Rates

    @cached_property
    def _time(self) -> float:
        model = self.rates.model
        last = model.events.records["time"][-1 - model.period.strays[1]]
        return max(model.events.clock.just_after(float(last)), model.period.end)

    @cached_property
    def _state(self) -> State:
        model = self.rates.model
        return state_at(program_of(model), model.events.records, self._time)

    @cached_property
    def possible_senders(self) -> Array:
        model = self.rates.model
        spells = on_ticks(model.events.network, model.risk.sender_spells(model.events.network))
        everyone = np.arange(len(model.events.roster))
        present = everyone[spells.hold(everyone, np.full(len(everyone), self._time))]
        if not (model.events.one_at_a_time and len(present)):
            return present
        chooser, steps = self._chooser(present[:1])
        blank = np.full(len(present), len(everyone))
        _, are_free = statistics_of(chooser.replay, steps.repeat(len(present)), present, blank, np.zeros_like(blank))
        return present[are_free]

    def _chooser(self, senders: Array) -> tuple[Chooser, Array]:
        """For an event from each of these senders, with the step at which each is read."""
        events = np.zeros(len(senders), EVENT)
        events["time"] = self._time
        events["sender"] = senders
        events["receiver"] = senders
        end = self.rates.model.events.clock.just_after(self._time)
        replay = Replay.of(self._state, events, np.array([(self._time, end, 0)], SEGMENT), end)
        steps, _ = replay.events_of(replay.steps_with_events())
        return Chooser(replay, self.rates.coefs[-1:], self.rates.actor_effects), steps

    def receivers_of(self, senders: Array, top: int) -> pl.DataFrame:
        """Each sender's likeliest candidates, with their probability given that it sends."""
        chooser, steps = self._chooser(senders)
        pairs = track(zip(steps, senders, strict=True), "Predicting", len(senders))
        return self._table([_likeliest(chooser.log_probabilities(*pair), pair[1], top) for pair in pairs], True)

    def senders(self, top: int) -> pl.DataFrame:
        chooser, steps = self._chooser(self.possible_senders[:1])
        found = _likeliest(chooser.log_probabilities(steps[0], 0), 0, top)
        found[SENDER] = found[RECEIVER]
        return self._table([found], False).with_columns(receiver=pl.lit(None, pl.String))

    def dyads(self, top: int) -> pl.DataFrame:
        """Rows are read from the likeliest sender down, until no sender is left who could have a likelier dyad."""
        senders = self.possible_senders
        directed = self.rates.model.events.directed
        chooser, steps = self._chooser(senders)
        chances = replace(chooser, among_dyads=True).log_probabilities(steps[0], 0)[0, senders]
        # An undirected pair is read from both of its ends, with half of its probability at each.
        chances += 0.0 if directed else np.log(2)
        best = np.empty((4, 0))
        for at in np.argsort(-chances, kind="stable"):
            if chances[at] == -np.inf or (best.shape[1] == top and chances[at] <= best[-1, -1]):
                break
            row = chances[at] + chooser.log_probabilities(steps[at], senders[at])
            if not directed:
                row[:, : senders[at]] = -np.inf
            best = np.hstack([best, _likeliest(row, senders[at], top)])
            best = best[:, np.argsort(-best[-1], kind="stable")[:top]]
        return self._table([best], False)

    def _table(self, parts: list[Array], sender_is_given: bool) -> pl.DataFrame:
        model = self.rates.model
        *codes, log_probabilities = np.hstack([np.empty((4, 0)), *parts])
        senders, receivers, layers = np.array(codes, int)
        names = model.events.roster.names
        columns = [names.gather(senders).alias("sender"), names.gather(receivers).alias("receiver")]
        if not sender_is_given:
            columns = model.events.pair_names(senders, receivers)
        if model.specification.layers > 1:
            columns.append(pl.Series("type", model.events.types).gather(layers))
        return pl.DataFrame([*columns, pl.Series("probability", np.exp(log_probabilities))])


def _likeliest(log_probabilities: Array, sender: int, top: int) -> Array:
    """[(sender, actor, layer, log probability), candidate], from [layer, actor]. Ties are in the roster's order."""
    flat = log_probabilities.ravel()
    possible = np.flatnonzero(flat > -np.inf)
    if len(possible) > top:
        possible = possible[flat[possible] >= np.partition(flat[possible], -top)[-top]]
    chosen = possible[np.argsort(-flat[possible], kind="stable")[:top]]
    layers, actors = np.divmod(chosen, log_probabilities.shape[1])
    return np.array([np.full(len(chosen), sender), actors, layers, flat[chosen]])
