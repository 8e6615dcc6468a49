"""What solvers and filters ask of a likelihood, whether it is that of one history or the sum of many."""

from collections.abc import Callable
from typing import Any, ClassVar, Protocol

from remtide.effects.specification import Specification
from remtide.engine.evidence import Evidence
from remtide.likelihoods.penalty import Penalty
from remtide.support.arrays import Array


class AnyLikelihood(Protocol):
    """`exact.Likelihood` documents the methods. Each is a dataclass, whose penalty can be replaced."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def penalty(self) -> Penalty | None: ...

    @property
    def specification(self) -> Specification: ...

    @property
    def size(self) -> int: ...

    def evaluate(self, coef: Array, batch: int | None = None, draft: bool = False, second: bool = True) -> Evidence: ...

    def penalised(self, evidence: Evidence) -> Evidence: ...

    def thinned(self, batch: int | None) -> Callable[[Array], Evidence] | None: ...

    def has_draft(self, batch: int | None) -> bool: ...

    def work(self, batch: int | None = None) -> float: ...

    def count(self, batch: int | None) -> int: ...

    def statistic_sums(self, batch: int | None) -> Array: ...

    def sample(self, batch: int | None) -> Array: ...

    def first_guess(self, batch: int | None = None) -> Array: ...
