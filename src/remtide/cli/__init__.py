"""The `remtide` command: a thin layer over the API."""

import gc
import io
import os
import sys
from contextlib import AbstractContextManager, nullcontext

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def command() -> None:
    """The entry point of the program."""
    # Importing the libraries makes a great many objects that last, and Python would look through them again and again.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        main()
    finally:
        gc.freeze()  # nor need it look on leaving


def _compiling_ahead(arguments: list[str]) -> AbstractContextManager[None]:
    """Only the commands that fit go on to need other kernels, and the rest start sooner without importing Numba."""
    if arguments[:1] not in (["fit"], ["example"]) or "--help" in arguments:
        return nullcontext()
    from remtide.cli.compiling_ahead import compiling_ahead

    return compiling_ahead()


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 on success, 1 if the input cannot be used, 2 if the command is mistyped, and 130 on Ctrl-C."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file or a pipe in its old code page, which lacks most scripts.
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        with _compiling_ahead(sys.argv[1:]) if arguments is None else nullcontext():
            _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        print("remtide: interrupted", file=sys.stderr, flush=True)
        # Files have been cleaned up by now; an ordinary exit would wait for the threads' kernels.
        os._exit(130)
    except BrokenPipeError:
        _discard_output()
        sys.exit(141)
    except OSError as error:
        # Files are read and written under guards that name them, which leaves what is printed.
        _discard_output()
        print(
            f"remtide: error: cannot write {error.filename or 'the output'}: {error.strerror or error}.",
            file=sys.stderr,
        )
        sys.exit(1)


def _discard_output() -> None:
    """Python would try once more to write it on leaving."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(arguments: list[str]) -> None:
    from cyclopts import CycloptsError

    from remtide.cli.commands import app
    from remtide.cli.output import invocation
    from remtide.support.errors import RemtideError, options_as_flags, printable

    invocation[:] = arguments
    try:
        with options_as_flags():
            app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except CycloptsError as error:
        print(f"remtide: {printable(str(error))} See remtide --help.", file=sys.stderr)
        sys.exit(2)
    except (RemtideError, MemoryError) as error:
        message = str(error) if isinstance(error, RemtideError) else "there is not enough memory for this."
        print(f"remtide: error: {printable(message)}", file=sys.stderr)
        sys.exit(1)
