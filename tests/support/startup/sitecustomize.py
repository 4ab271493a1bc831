"""Python runs this first in a test's site and in its workers. It changes the constants in TEST_CONSTANTS.

Each is set just after its module has run, so the program imports what it always does, in the same order.
"""

import gc
import json
import os
import sys
from functools import reduce
from importlib.machinery import PathFinder, SourceFileLoader

CHANGES = json.loads(os.environ["TEST_CONSTANTS"])


def change(module):
    for target, value in CHANGES.items():
        module_name, path = target.split(":")
        if module_name == module.__name__:
            *owners, name = path.split(".")
            owner = reduce(getattr, owners, module)
            assert hasattr(owner, name), f"{target} no longer exists"
            setattr(owner, name, value)


class ChangingLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        change(module)


class ChangingFinder:
    modules = {target.split(":")[0] for target in CHANGES}

    def find_spec(self, name, path, target=None):
        if name in self.modules and (spec := PathFinder.find_spec(name, path)):
            spec.loader = ChangingLoader(name, spec.origin)
            return spec
        return None


# A short command otherwise spends a fifth of its time looking for garbage among its imports.
gc.set_threshold(20_000)
sys.meta_path.insert(0, ChangingFinder())
for loaded in ChangingFinder.modules & sys.modules.keys():
    change(sys.modules[loaded])
