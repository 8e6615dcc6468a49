"""The No-U-Turn sampler, from nutpie, on a likelihood and a shrinkage prior."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TypeAlias

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.inference.kernels.shrinkage import GRADIENT, INFORMATION, MODE, add_prior, expand, quadratic_density
from remtide.inference.priors import PriorLayout
from remtide.support.arrays import Array, new_seed
from remtide.support.errors import RemtideError

LoglikAndScore: TypeAlias = Callable[[Array], tuple[float, Array]]

_START_RANGE = 0.3  # chains start within this of 0, in the sampler's nearly standard units


@dataclass(frozen=True)
class Sampling:
    draws: int
    tune: int
    chains: int
    target_accept: float


@dataclass(frozen=True)
class Chains:
    coefs: Array  # [chain, draw, coefficient]
    log_scales: Array  # [chain, draw, scale]
    divergences: int


def libraries() -> tuple[ModuleType, ModuleType]:
    """nutpie and ArviZ, which are an extra."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            import arviz
            import nutpie.compiled_pyfunc
    except ImportError as error:
        raise RemtideError(
            'fit_bayes needs the extra "bayes". In a clone of remtide: pip install ".[bayes]"'
        ) from error
    return nutpie, arviz


def _of_function(likelihood: LoglikAndScore, prior: PriorLayout) -> LoglikAndScore:
    """The log posterior density of a position, and its gradient."""
    layout = prior.coefficients

    def density(position: Array) -> tuple[float, Array]:
        coef, sd = np.empty((2, len(layout)))
        expand(position, layout, coef, sd)
        loglik, score = likelihood(coef)
        gradient = np.empty(len(position))
        return loglik + add_prior(position, layout, prior.distributions, prior.df, sd, score, gradient), gradient

    return density


def _of_quadratic(evidence: Evidence, prior: PriorLayout) -> LoglikAndScore:
    quadratic = np.vstack([np.zeros((INFORMATION, len(evidence.coef))), evidence.information])
    quadratic[MODE] = evidence.coef
    quadratic[GRADIENT] = evidence.gradient
    gradient = np.empty(len(prior.coefficients) + len(prior.distributions))
    # No Python code runs in this call. The sampler's thread would have to map a new stack for it each time.
    return partial(quadratic_density, prior.coefficients, prior.distributions, prior.df, quadratic, gradient)


def run_nuts(
    likelihood: LoglikAndScore | Evidence, prior: PriorLayout, sampling: Sampling, rng: np.random.Generator
) -> Chains:
    """Evidence stands for its quadratic."""
    nutpie, _ = libraries()
    layout = prior.coefficients
    size = len(layout)
    dimension = size + len(prior.distributions)

    density = _of_quadratic(likelihood, prior) if isinstance(likelihood, Evidence) else _of_function(likelihood, prior)

    def record(position: Array) -> dict[str, Array]:
        coef = np.empty(size)
        expand(position, layout, coef, np.empty(size))
        return {"values": np.concatenate([coef, position[size:]])}

    def initial(seed: int) -> Array:
        return np.random.default_rng(seed).uniform(-_START_RANGE, _START_RANGE, dimension)

    density(initial(0))  # compiles here rather than in the sampler's threads
    compiled = nutpie.compiled_pyfunc.from_pyfunc(
        dimension,
        lambda: density,
        lambda *_: record,
        [np.dtype("float64")],
        [(dimension,)],
        ["values"],
        make_initial_point_fn=initial,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The density holds the GIL, so a second sampling thread would only fight the first for it.
        trace = nutpie.sample(
            compiled,
            draws=sampling.draws,
            tune=sampling.tune,
            chains=sampling.chains,
            cores=1,
            seed=new_seed(rng),
            save_warmup=False,
            progress_bar=False,
            target_accept=sampling.target_accept,
        )
    values = trace.posterior["values"].to_numpy()
    if values.shape[:2] != (sampling.chains, sampling.draws) or np.isnan(values).any():
        raise KeyboardInterrupt  # nutpie answers Ctrl-C by returning what it has
    return Chains(values[..., :size], values[..., size:], int(trace.sample_stats["diverging"].sum()))
