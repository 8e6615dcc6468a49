"""A vector of parameters as named blocks, each with its prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from remtide.engine.evidence import Evidence
from remtide.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    labels: list[str]  # one for each parameter
    prior: Evidence | None = None  # a normal log density over this block alone; None is a flat one

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Blocks:
    """End to end, in this order. Their priors are independent."""

    blocks: tuple[Block, ...]

    @cached_property
    def labels(self) -> list[str]:
        return [label for block in self.blocks for label in block.labels]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each block lies in the vector, by name."""
        ends = np.cumsum([len(block) for block in self.blocks]).tolist()
        return {block.name: slice(end - len(block), end) for block, end in zip(self.blocks, ends, strict=True)}

    def split(self, vector: Array) -> dict[str, Array]:
        return {name: vector[span] for name, span in self.spans.items()}

    def prior(self) -> Evidence:
        """Of the whole vector."""
        mean = np.zeros(len(self.labels))
        precision = np.zeros((len(mean), len(mean)))
        for block in self.blocks:
            if block.prior is not None:
                span = self.spans[block.name]
                mean[span] = block.prior.coef
                precision[span, span] = block.prior.information
        return Evidence.gaussian(mean, precision)
