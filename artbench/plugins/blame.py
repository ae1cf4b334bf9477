"""Reporting what a plugin's code raises as that plugin's fault. A guard holds the call into the plugin and no more."""

import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from artbench.base.errors import ArtbenchError, describe, is_out_of_memory
from artbench.plugins.contract import LIBRARY_PREFIXES, ModelSpec, OptimizerSpec
from artbench.plugins.local_code import is_library

CHECK_PLUGIN = "If it is your plugin, `artbench plugin check` says what to change."


@contextmanager
def blamed_on(cause: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if isinstance(error, ArtbenchError | KeyboardInterrupt | MemoryError) or is_out_of_memory(error):
            raise
        raise ArtbenchError(f"{cause}: {describe(error)}{_place_of(error)}.", remedy) from error


def blamed_on_spec(spec: ModelSpec | OptimizerSpec, what: str, remedy: str = "") -> AbstractContextManager[None]:
    """For a call into a model or an optimizer. What goes wrong in a built-in one is artbench's own fault."""
    cause = f"The {'model' if isinstance(spec, ModelSpec) else 'optimizer'} {spec.name!r} {what}"
    if spec.name.startswith(LIBRARY_PREFIXES):
        return blamed_on(cause, remedy + "Try another of that library's.")
    module = getattr(getattr(spec.build, "func", spec.build), "__module__", None) or ""
    return nullcontext() if module.startswith("artbench_zoo.") else blamed_on(cause, remedy + CHECK_PLUGIN)


def _place_of(error: BaseException) -> str:
    """The last line of the author's own code that the error passed through, since no traceback is shown."""
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_library(frame.filename)]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
