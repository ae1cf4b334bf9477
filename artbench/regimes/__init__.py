"""The regimes. A module here that defines `REGIME` is one, and every command finds it through `REGIMES`.

`--help` and `verify` import these modules, so they import NumPy and torch only inside functions.
"""

import importlib
import pkgutil
from typing import Any

from artbench.regimes.regime import Regime


def _find_regimes() -> dict[str, Regime[Any]]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    regimes = [module.REGIME for module in modules if hasattr(module, "REGIME")]
    regimes.sort(key=lambda regime: (not regime.recipe().frozen, not regime.recipe().pretrained, regime.name))
    return {regime.name: regime for regime in regimes}


REGIMES = _find_regimes()
