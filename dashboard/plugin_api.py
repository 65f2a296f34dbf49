"""`hermes dashboard` imports this file by itself, and mounts `router` behind its login."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from pathlib import Path

_NAME = "hermes_observability"

if _NAME not in sys.modules and not find_spec(_NAME):  # a clone, which Hermes has not loaded as a plugin yet
    _spec = ModuleSpec(_NAME, None, is_package=True)
    _spec.submodule_search_locations = sorted(map(str, Path(__file__).parents[1].glob(f"*/{_NAME}")))
    sys.modules[_NAME] = module_from_spec(_spec)

from hermes_observability.plugin import dashboard_router  # noqa: E402

router = dashboard_router()
