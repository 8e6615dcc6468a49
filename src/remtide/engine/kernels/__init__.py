"""The Numba code. It allocates nothing: `engine` builds the arrays that are laid out in `layout`."""
