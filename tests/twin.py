"""A slow, obvious twin of the engine: dense matrices, computed from the definitions at every moment."""

import ast
import functools
import itertools
import math
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Twin:
    """Events are (time, sender, receiver, weight, type), with actors numbered from 0."""

    events: list
    actors: int
    directed: bool = True
    tick: float = 0.0
    at_risk: object = None  # time -> boolean matrix
    attributes: dict = field(default_factory=dict)  # name -> (time -> vector, matrix or number)
    types: tuple = ()
    start: float = 1.0  # of the period, at which an attribute's mean is taken

    def risk(self, time):
        mask = ~np.eye(self.actors, dtype=bool) if self.at_risk is None else self.at_risk(time)
        return mask if self.directed else np.triu(mask, 1)

    def past(self, time, type=None):
        return [event for event in self.events if event[0] < time and type in (None, event[4])]

    def latest(self, time):
        return max((event[0] for event in self.past(time)), default=-math.inf)

    def weights(self, time, window=None, half_life=None, type=None, network=None):
        if network:
            return self.attributes[network](time)
        young, old = window if isinstance(window, tuple) else (0, window or math.inf)
        matrix, latest = np.zeros((self.actors, self.actors)), self.latest(time)
        for when, i, j, weight, _ in self.past(time, type):
            if young < round(time - when, 9) <= old:
                matrix[i, j] += weight * (2 ** (-(latest - when) / half_life) if half_life else 1)
        return matrix if self.directed else matrix + matrix.T

    def last_times(self, time, type):
        matrix = np.full((self.actors, self.actors), -np.inf)
        for when, i, j, _, _ in self.past(time, type):
            matrix[i, j] = max(matrix[i, j], when)
        return matrix if self.directed else np.maximum(matrix, matrix.T)

    def raw(self, name, time, layer, variable=None, scaling="none", unique=False, absolute=True, unit=1, **memory):
        n, ones = self.actors, np.ones((self.actors, self.actors))
        if name == "FEtype":
            return ones * (self.types[layer] == variable)
        if name.startswith("tertius"):
            return self.tertius(name, time, variable, unique, **memory)
        if name == "unanswered":
            return 1.0 * (self.last_times(time, memory.get("type")) < self.last_times(time, memory.get("type")).T)
        if name == "follows":
            return self.follows(time, memory.get("type"))
        if name.startswith("age"):
            return np.minimum(self.age(name, time, memory.get("type")), memory["oldest"]) / unit * ones
        if variable is not None:
            value = self.attributes[variable](time)
            if name in ("tie", "context", "userStat"):
                return ones * value
            a, b = value[:, None] * ones, value[None, :] * ones
            difference = np.abs(a - b) if absolute else a - b
            return {
                "send": a,
                "receive": b,
                "same": 1.0 * (a == b),
                "difference": difference,
                "average": (a + b) / 2,
                "minimum": np.minimum(a, b),
                "maximum": np.maximum(a, b),
            }[name]
        if name.startswith("ps"):
            last = [event[1:3] for event in self.past(time, memory.get("type")) if event[0] == self.latest(time)]
            i, j = np.indices((n, n))
            return 1.0 * functools.reduce(np.logical_or, (self.shift(name, i, j, *pair) for pair in last), ones < 0)
        if name.startswith(("recency", "rrank")):
            return self.recency(name, self.last_times(time, memory.get("type")), self.latest(time), unit) * ones
        if any(isinstance(memory.get(option), tuple) for option in ("type", "network")):
            return self.mixed_paths(name, time, unique, memory)
        w = self.weights(time, **memory)
        w = (w > 0) * 1.0 if unique or name == "spUnique" else w
        sent, received = w.sum(axis=1), w.sum(axis=0)
        total, whole = (sent + received, w.sum()) if self.directed else (sent, w.sum() / 2)
        if name == "contact":
            return w + w.T
        if name in ("inertia", "reciprocity"):
            counts, own = (w, sent) if name == "inertia" else (w.T, received)
            others = max(self.risk(time).sum(axis=1).max(), 1) if self.at_risk else n - 1
            shares = np.array(
                [row / size if size else np.full(n, 1 / others) for row, size in zip(counts, own, strict=True)]
            )
            return shares if scaling == "prop" else counts
        if "degree" in name:
            degree = sent if name.startswith("out") else received if name.startswith("in") else total
            a, b = degree[:, None] * ones, degree[None, :] * ones
            by_end = {
                "Sender": a,
                "Receiver": b,
                "Dyad": a + b,
                "Min": np.minimum(a, b),
                "Max": np.maximum(a, b),
                "Diff": np.abs(a - b),
            }
            value = by_end[name.split("degree")[1]]
            return (
                value if scaling != "prop" else value / (whole * (1 + name.startswith("total"))) if whole else 0 * value
            )
        return self.closure(name, w)

    def tertius(self, name, time, variable, unique, of="receiver", partners="in", **memory):
        w, value = self.weights(time, **memory), self.attributes[variable](time)
        w = (w > 0) * 1.0 if unique else w
        w = w.T if partners == "in" else w
        usual = self.attributes[variable](self.start)[self.at_risk(self.start).any(axis=int(partners == "in"))].mean()
        means = np.array(
            [value[row.argmax()] + row / row.sum() @ (value - value[row.argmax()]) if row.any() else usual for row in w]
        )
        of_sender, of_receiver = np.meshgrid(means, means, indexing="ij")
        if name == "tertiusDiff":
            return np.abs(value[:, None] - of_receiver)
        return {"sender": of_sender, "receiver": of_receiver}[of] if self.directed else (of_sender + of_receiver) / 2

    def age(self, name, time, type):
        if not self.past(time):
            return math.inf
        last = self.last_times(time, type)
        by_dyad = {"ageContinue": last, "ageReciprocate": last.T, "ageContact": np.maximum(last, last.T)}
        if name in by_dyad:
            return self.latest(time) - by_dyad[name]
        last = last.max(axis=1 if name.startswith("ageSend") else 0)
        return self.latest(time) - (last[:, None] if name.endswith("Sender") else last[None, :])

    def follows(self, time, type):
        trace, successions, values = np.zeros((3, self.actors, self.actors))
        for _, events in itertools.groupby(sorted(self.past(time, type)), lambda event: event[0]):
            sent = np.zeros_like(trace, bool)
            sent[tuple(np.array([event[1:3] for event in events]).T)] = True
            new = sent & (trace < 1)
            successions += trace.T @ new * (1 - np.eye(self.actors))
            for i in np.flatnonzero(new.any(axis=1)):
                trace[i] = np.where(sent[i], 1, trace[i] / 2 * (trace[i] > 1 / 16))
                shares = trace[i] / trace[i].sum() @ (successions / (1 + successions.sum(axis=1, keepdims=True)))
                values[i] = shares * (shares >= 1 / 200)
        return values

    def mixed_paths(self, name, time, unique, memory):
        def leg(k):
            own = {
                key: value[k] if key != "window" and isinstance(value, tuple) else value
                for key, value in memory.items()
            }
            w = self.weights(time, **own) * (1 - np.eye(self.actors))
            return (w > 0) * 1.0 if unique else w

        a, b = leg(0), leg(1)
        strength = {
            "otp": lambda i, h, j: min(a[i, h], b[h, j]),
            "itp": lambda i, h, j: min(a[j, h], b[h, i]),
            "osp": lambda i, h, j: min(a[i, h], b[j, h]),
            "isp": lambda i, h, j: min(a[h, i], b[h, j]),
            "sp": lambda i, h, j: min(a[i, h], b[j, h]) + min(b[i, h], a[j, h]),
        }[name]
        actors = range(self.actors)
        return np.array([[sum(strength(i, h, j) for h in actors) * (i != j) for j in actors] for i in actors])

    def shift(self, name, i, j, a, b):
        """Whether each candidate (i, j) follows the event (a, b) in this way."""
        if not self.directed:
            shared = 1 * ((i == a) | (i == b)) + ((j == a) | (j == b))
            return shared == {"psABAB": 2, "psABAY": 1}[name]
        return {
            "psABAB": lambda: (i == a) & (j == b),
            "psABBA": lambda: (i == b) & (j == a),
            "psABBY": lambda: (i == b) & (j != a),
            "psABXA": lambda: (j == a) & (i != b),
            "psABXB": lambda: (j == b) & (i != a),
            "psABAY": lambda: (i == a) & (j != b),
            "psABXY": lambda: (i != a) & (i != b) & (j != a) & (j != b),
            "psABA": lambda: i == a,
            "psABB": lambda: i == b,
            "psABX": lambda: (i != a) & (i != b),
        }[name]()

    def recency(self, name, last, latest, unit):
        if name.startswith("rrank"):
            last = {"rrankSend": last, "rrankReceive": last.T, "rrankContact": np.maximum(last, last.T)}[name]
            return (last > -np.inf) / np.array([1 + np.searchsorted(np.sort(-row), -row) for row in last])
        if name != "recencyContinue":
            last = last.max(axis=1 if name.startswith("recencySend") else 0)
            last = last[:, None] if name.endswith("Sender") else last[None, :]
        return (
            np.where(last > -np.inf, 1 / (1 + (latest - np.where(last > -np.inf, last, 0)) / unit), 0)
            if latest > -np.inf
            else 0
        )

    def closure(self, name, w):
        """Sums over third actors, and for four-cycles over fourth ones, who are neither i nor j."""
        w, total = w * (1 - np.eye(self.actors)), np.zeros((self.actors, self.actors))
        if name == "fourCycle":
            for k, h in np.argwhere(w):
                senders, receivers = (np.flatnonzero(ties) for ties in (w[:, h], w[k]))
                senders, receivers = senders[senders != k], receivers[receivers != h]
                total[np.ix_(senders, receivers)] += np.minimum.outer(w[senders, h], w[k, receivers]).clip(max=w[k, h])
            return total
        first, second = {"itp": (w.T, w.T), "osp": (w, w.T), "isp": (w.T, w)}.get(name, (w, w))
        for h in range(self.actors):
            senders, receivers = np.flatnonzero(first[:, h]), np.flatnonzero(second[h])
            total[np.ix_(senders, receivers)] += np.minimum.outer(first[senders, h], second[h, receivers])
        return total * (1 - np.eye(self.actors))

    def factor(self, text, time, layer, layers, among):
        call = ast.parse(text.strip(), mode="eval").body
        options = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
        x = self.raw(call.func.id, time, layer, *map(ast.literal_eval, call.args), **options)
        if options.get("scaling") == "std":
            values = np.tile(x[among], layers)
            spread = values.std(ddof=1) if len(values) > 1 else 0
            return (x - values.mean()) / spread if spread > 1e-9 * abs(values.mean()) + 1e-140 else 0 * x
        return {"log": np.log1p, "sqrt": np.sqrt}.get(options.get("scaling"), np.asarray)(x)

    def columns(self, terms, time, layer=0, layers=1, among=None):
        """[sender, receiver, term]. A term is a product in words, or a function of `read`, which takes such words."""
        among = self.risk(time) if among is None else among

        def read(term):
            return math.prod(self.factor(text, time, layer, layers, among) for text in term.split(":"))

        products = [term(read) if callable(term) else read(term) for term in terms]
        return np.stack(products, axis=2) if terms else np.zeros((self.actors, self.actors, 0))

    def stretches(self, start, end, cuts=()):
        """A moment inside each stretch in which nothing changes, and the stretch's length."""
        if self.tick:
            return [(time, self.tick) for time in np.arange(start, end, self.tick)]
        times = {start, end, *(event[0] for event in self.events), *cuts}
        edges = sorted(time for time in times if start <= time <= end)
        return [((a + b) / 2, b - a) for a, b in itertools.pairwise(edges) if b - a > 1e-8]

    def evidence(self, terms, coef, start, end, ordinal=False, cuts=(), layers=1):
        """The tie-oriented log-likelihood, gradient and information."""

        def design(time):
            x = np.stack([self.columns(terms, time, layer, layers) for layer in range(layers)])
            return x if ordinal else np.concatenate([np.ones((*x.shape[:3], 1)), x], axis=3)

        total = Total(coef)
        for time, i, j, _, kind in self.events:
            if start <= time < end:
                x = design(time)
                total.observe(x[self.types.index(kind) if layers > 1 else 0, i, j])
                if ordinal:
                    total.choose(x[:, self.risk(time)].reshape(-1, len(coef)))
        for time, length in () if ordinal else self.stretches(start, end, cuts):
            total.expose(design(time)[:, self.risk(time)].reshape(-1, len(coef)), length)
        return total

    def actor_evidence(self, sender_terms, receiver_terms, coef, start, end, ordinal=False, cuts=()):
        """Who sends, then to whom. Coefficients: the baseline unless ordinal, the sender's terms, the receiver's."""
        first = len(sender_terms) + (not ordinal)

        def senders(time):
            present = self.risk(time).any(axis=1)
            x = self.columns(sender_terms, time, among=np.outer(present, np.arange(self.actors) == 0))[:, 0]
            return np.hstack(
                [np.ones((self.actors, int(not ordinal))), x, np.zeros((self.actors, len(receiver_terms)))]
            ), present

        total = Total(coef)
        for time, i, j, _, _ in self.events:
            if start <= time < end:
                row = self.risk(time) & (np.arange(self.actors) == i)[:, None]
                x = np.pad(self.columns(receiver_terms, time, among=row)[i], ((0, 0), (first, 0)))
                own, present = senders(time)
                total.observe(x[j] + own[i])
                total.choose(x[row[i]])
                if ordinal and first:
                    total.choose(own[present])
        for time, length in () if ordinal else self.stretches(start, end, cuts):
            own, present = senders(time)
            total.expose(own[present], length)
        return total


class Total:
    def __init__(self, coef):
        self.coef, self.loglik = np.array(coef, float), 0.0
        self.gradient, self.information = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))

    def observe(self, x):
        self.loglik += x @ self.coef
        self.gradient += x

    def expose(self, x, length):
        expected = length * np.exp(x @ self.coef)
        self.loglik -= expected.sum()
        self.gradient -= expected @ x
        self.information += x.T * expected @ x

    def choose(self, x):
        log_rates = x @ self.coef
        log_total = np.logaddexp.reduce(log_rates)
        chances = np.exp(log_rates - log_total)
        centred = x - chances @ x
        self.loglik -= log_total
        self.gradient -= chances @ x
        self.information += centred.T * chances @ centred
