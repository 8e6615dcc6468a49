"""The sentences of a methods paragraph, and the references that they cite."""

from importlib.metadata import version

from remtide.effects.model import Model
from remtide.inference.robust.errors import Verdict
from remtide.inference.varying import Varying
from remtide.report.numbers import length_in_words
from remtide.report.sentences import counted_in_words, joined
from remtide.statespace.discount import Discounted
from remtide.statespace.run import Run
from remtide.support.errors import plural

_REFERENCES = {
    "Butts, 2008": "Butts, C. T. (2008). A relational event framework for social action. Sociological Methodology, "
    "38(1), 155-200.",
    "Carvalho et al., 2010": "Carvalho, C. M., Polson, N. G., & Scott, J. G. (2010). The horseshoe estimator for "
    "sparse signals. Biometrika, 97(2), 465-480.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler: Adaptively setting path "
    "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593-1623.",
    "Lerner & Lomi, 2020": "Lerner, J., & Lomi, A. (2020). Reliability of relational event model estimates under "
    "sampling: How to fit a relational event model to 360 million dyadic events. Network Science, 8(1), 97-135.",
    "Lerner & Lomi, 2023": "Lerner, J., & Lomi, A. (2023). Relational hyperevent models for polyadic interaction "
    "networks. Journal of the Royal Statistical Society, Series A, 186(3), 577-600.",
    "Perry & Wolfe, 2013": "Perry, P. O., & Wolfe, P. J. (2013). Point process modelling for directed interaction "
    "networks. Journal of the Royal Statistical Society, Series B, 75(5), 821-849.",
    "Stadtfeld & Block, 2017": "Stadtfeld, C., & Block, P. (2017). Interactions, actors, and time: Dynamic network "
    "actor models for relational events. Sociological Science, 4, 318-352.",
    "Tibshirani, 1996": "Tibshirani, R. (1996). Regression shrinkage and selection via the lasso. Journal of the "
    "Royal Statistical Society, Series B, 58(1), 267-288.",
    "Vieira et al., 2024": "Vieira, F., Leenders, R., & Mulder, J. (2024). A state-space relational event modeling "
    "approach for learning dynamic social interaction behavior. Methodological Innovations. "
    "doi:10.1177/20597991241270299",
    "Zou & Hastie, 2005": "Zou, H., & Hastie, T. (2005). Regularization and variable selection via the elastic net. "
    "Journal of the Royal Statistical Society, Series B, 67(2), 301-320.",
}

# By the family's name: what it is called, and where it is from.
_FAMILIES = {
    "tie": ("a tie-oriented relational event model", "Butts, 2008"),
    "actor": ("an actor-oriented relational event model", "Stadtfeld & Block, 2017"),
    "sender": ("the sender's step of an actor-oriented relational event model", "Stadtfeld & Block, 2017"),
    "sending": ("a relational event model of who sends each message", "Stadtfeld & Block, 2017"),
    "receiver": ("a relational event model of the choice of a receiver", "Perry & Wolfe, 2013"),
    "multicast": ("a relational event model of whole sets of actors", "Perry & Wolfe, 2013"),
    "ending": ("a relational event model of how events end", "Butts, 2008"),
}
_ROBUST_TO = {"actors": "each actor's events", "sequences": "each sequence", "time": "stretches of time"}
_RISK_SETS = {
    "full": "all dyads of the actors who were present",
    "active": "the dyads that had an event at any time",
    "listed": "a given list of dyads",
}


class Methods:
    """It notes which references its sentences cite."""

    def __init__(self, model: Model, other_steps: list[Model]) -> None:
        self._model = model
        self._other_steps = other_steps
        self._cited: set[str] = set()

    def _cite(self, *keys: str) -> str:
        self._cited.update(keys)
        return f"({'; '.join(keys)})"

    def references(self) -> list[str]:
        return [_REFERENCES[key] for key in sorted(self._cited)]

    def of_the_model(self) -> list[str]:
        model = self._model
        specification = model.specification
        events = model.events
        name, source = _FAMILIES.get(specification.family.name, ("a relational event model", "Butts, 2008"))
        sources = [source, "Lerner & Lomi, 2023"] if specification.has_no_exact_sum else [source]
        kind = "two-mode" if events.roster.two_mode else "directed" if events.directed else "undirected"
        show = events.clock.show
        where = f"from {show(model.period.anchor)} to {show(model.period.end)}"
        if model.members:
            where = f"in {plural(len(model.members), 'separate sequence')}"
        sentences = [
            f"We fitted {name} {self._cite(*sources)} to {counted_in_words(model)} ({kind}) among "
            f"{plural(len(events.roster), 'actor')}, {where}."
        ]
        if model.n_earlier:
            sentences.append(f"Earlier events ({model.n_earlier:,}) served as history only.")
        if events.left_out:
            reasons = joined([f"{count:,} ({reason})" for reason, count in events.left_out.items()])
            sentences.append(f"Rows that were left out of the data number {reasons}.")
        if events.observation:
            sentences.append(f"The network was o{events.observation.in_words()[1:]}")
        sentences.append(self._of_the_likelihood())
        sentences.append(f"The formula was {' '.join(specification.formula.split())}.")
        sentences += self._of_the_terms()
        for step in self._other_steps:
            what = "How events end" if step.specification.models_ends else "Who sends each message"
            sentences.append(
                f"{what} was modelled in a step of its own, with the formula {step.specification.formula}."
            )
        return sentences

    def _of_the_likelihood(self) -> str:
        specification = self._model.specification
        if specification.chooses_sets:
            sets = specification.settled.sets
            among = f"up to {sets.controls:,} sampled sets" if sets else "all sets"
            return f"Each observed set was compared with {among} of its size."
        if not specification.has_timing:
            timing = "The likelihood took the time and the sender of each event as given"
        elif specification.has_baseline:
            timing = "The likelihood used the times of the events"
        else:
            timing = "The likelihood used only the order of the events, which leaves the baseline rate free"
        if specification.models_ends:
            return f"{timing}, and the risk set held the events that were going on."
        but_for = ", but for those that an ongoing event kept busy" * self._model.events.lasting
        return f"{timing}, and the risk set held {_RISK_SETS[self._model.risk.kind]}{but_for}."

    def _of_the_terms(self) -> list[str]:
        specification = self._model.specification
        scalings = {factor.scaling for term in specification.terms for factor in term.all_factors}
        sentences = []
        if "log" in scalings:
            sentences.append("Statistics with log scaling entered as log(1 + x).")
        if "std" in scalings:
            sentences.append("Standardised statistics were standardised over the risk set at each time point.")
        if half_lives := specification.settled.half_lives.values():
            lengths = joined([length_in_words(self._model.events.clock, length) for length in half_lives])
            sentences.append(f"Half-lives were estimated by profile likelihood, at {lengths}.")
        if specification.smooths:
            sentences.append("Smooth terms were penalised curves, whose smoothness was estimated from the data.")
        return sentences

    def of_individuals(self, random_roles: list[str], varying: Varying | None) -> list[str]:
        sentences = []
        if random_roles:
            sentences.append(
                f"Each {joined(random_roles)} had a normally distributed random effect, whose variance was estimated."
            )
        if varying:
            terms = joined([self._model.specification.names[at] for at in varying.terms])
            sentences.append(f"The coefficients of {terms} varied between {varying.by}s, normally about their means.")
            sentences.append("Their spread was estimated by restricted maximum likelihood, under a weak prior.")
        return sentences

    def of_maximum_likelihood(self, controls: int | None) -> str:
        if controls is None:
            return "The coefficients were estimated by maximum likelihood."
        return (
            f"The coefficients were estimated by maximum likelihood from about {controls:,} sampled controls for each "
            f"event {self._cite('Lerner & Lomi, 2020')}."
        )

    def of_posterior(self, prior: str, chains: int, draws: int) -> str:
        source = f" {self._cite('Carvalho et al., 2010')}" if prior == "horseshoe" else ""
        return (
            f"The standardised coefficients had a {prior.replace('student_t', 'Student t')} prior{source}. Their "
            f"posterior was sampled in {plural(chains, 'chain')} of {draws:,} draws with the No-U-Turn sampler "
            f"{self._cite('Hoffman & Gelman, 2014')}."
        )

    def of_penalty(self, mix: float, split: str) -> str:
        if mix == 1:
            penalty = f"the lasso {self._cite('Tibshirani, 1996')}"
        else:
            penalty = f"the elastic net {self._cite('Zou & Hastie, 2005')}, with a weight of {mix:g} on the lasso"
        return (
            f"The standardised coefficients were shrunk by {penalty}. The penalty was the one under which the earlier "
            f"events best predicted those from {split} on."
        )

    def of_dynamics(self, run: Run) -> list[str]:
        lead = (
            f"The coefficients could change between {plural(len(run.table), 'batch', 'batches')} of "
            f"{run.schedule.describe()}, following the state-space relational event model "
            f"{self._cite('Vieira et al., 2024')}."
        )
        dynamics = run.reported
        if isinstance(dynamics, Discounted):
            return [
                lead,
                "Each batch's maximum likelihood estimates were passed through a Kalman filter and smoother with a "
                f"discount factor of {dynamics.discount:.3g}.",
            ]
        seasons = f", with seasons of {joined([f'{each:g}' for each in dynamics.periods] or [''])} batches"
        verdict = run.assessment.verdict
        robust = (
            f"Bands and tests of change are robust to dependence within {_ROBUST_TO[verdict.clusters]}."
            if verdict.clusters
            else self.of_errors(verdict, "Bands and tests of change")
        )
        return [
            lead,
            "They were estimated by a Kalman filter and smoother over the likelihoods of the batches"
            f"{seasons if dynamics.periods else ''}. How far they move was learned from the data, and the bands "
            "allow for the uncertainty in that.",
            robust,
        ]

    def of_errors(self, verdict: Verdict, subject: str = "Standard errors") -> str:
        if verdict.clusters is None:
            tested = verdict.asked == "auto" and not verdict.dispersed
            reason = ", since the scores were no more dispersed than the model allows" if tested else ""
            return f"{subject} are model-based{reason}."
        if verdict.clusters == "column":
            return f"{subject} are clustered by {verdict.column} ({verdict.count:,} clusters)."
        clusters = {
            "actors": f"the {verdict.count:,} active actors or over stretches of time, whichever was wider",
            "sequences": f"the {verdict.count:,} sequences",
        }
        if verdict.clusters == "time":
            return f"{subject} are robust to dependence within stretches of time."
        return f"{subject} are robust: they come from a jackknife over {clusters[verdict.clusters]}."

    def of_the_software(self) -> str:
        return f"All was computed with remtide {version('remtide')}."
