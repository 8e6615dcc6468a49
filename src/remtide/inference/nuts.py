"""The No-U-Turn sampler, from nutpie, on a likelihood and a shrinkage prior."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TypeAlias

import numpy as np

from remtide.inference.kernels.shrinkage import add_prior, expand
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


def run_nuts(likelihood: LoglikAndScore, prior: PriorLayout, sampling: Sampling, rng: np.random.Generator) -> Chains:
    nutpie, _ = libraries()
    layout = prior.coefficients
    size = len(layout)
    dimension = size + len(prior.distributions)

    def density(position: Array) -> tuple[float, Array]:
        coef = np.empty(size)
        sd = np.empty(size)
        expand(position, layout, coef, sd)
        loglik, score = likelihood(coef)
        gradient = np.empty(dimension)
        return loglik + add_prior(position, layout, prior.distributions, prior.df, sd, score, gradient), gradient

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
