"""Adding rows to the clusters that they belong to. NumPy's `add.at` takes many times as long."""

from remtide.support.arrays import Array
from remtide.support.compiling import kernel


@kernel
def scatter(clusters: Array, rows: Array, sums: Array, products: Array) -> None:
    """sums [cluster, column] += row, and unless it is empty, products [cluster, column, column] += row row'.

    `rows` is [row, column]. A row whose cluster is negative is left out.
    """
    columns = rows.shape[1]
    for at in range(len(clusters)):
        cluster = clusters[at]
        if cluster < 0:
            continue
        for i in range(columns):
            sums[cluster, i] += rows[at, i]
        if len(products):
            for i in range(columns):
                for j in range(columns):
                    products[cluster, i, j] += rows[at, i] * rows[at, j]
