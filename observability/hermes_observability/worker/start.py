"""The program that starts our processes: an agent's worker, and the second process of a long import.

Its arguments are the module whose `main` it runs, and the folders of the parent's copy of this package.
"""

import gc
import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

if __name__ == "__main__":
    gc.disable()  # until the imports are done, which make no garbage
    # A cloned plugin is not on sys.path, and another installed version must not mix in.
    _spec = ModuleSpec("hermes_observability", None, is_package=True)
    _spec.submodule_search_locations = sys.argv[2:]
    sys.modules[_spec.name] = module_from_spec(_spec)

    os._exit(import_module(sys.argv[1]).main())  # a sender may be waiting for a backend that hangs
