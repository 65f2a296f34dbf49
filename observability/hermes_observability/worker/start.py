"""The program that an agent starts as its worker. Its arguments are the folders of the agent's copy of this package."""

import gc
import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec

if __name__ == "__main__":
    gc.disable()  # until the imports are done, which make no garbage
    # A cloned plugin is not on sys.path, and another installed version must not mix in.
    _spec = ModuleSpec("hermes_observability", None, is_package=True)
    _spec.submodule_search_locations = sys.argv[1:]
    sys.modules[_spec.name] = module_from_spec(_spec)

    from hermes_observability.worker.main import main

    os._exit(main())  # a sender may be waiting for a backend that hangs
