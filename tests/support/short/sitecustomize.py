"""On PYTHONPATH, it caps the built-in tracks' budgets, in an example and in the workers it starts.

It waits for `Track` to be imported, so that a process which needs no JAX starts quickly.
"""

import sys
from importlib.machinery import PathFinder

MOST_STEPS = 64


def shorten(kind):
    import jbench.tracks

    whole = kind._total_steps.fget
    kind._total_steps = property(
        lambda track: min(whole(track), MOST_STEPS) if track.name in jbench.tracks.__all__ else whole(track)
    )


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "jbench._spec.track":
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_shorten(module):
            execute(module)
            shorten(module.Track)

        spec.loader.exec_module = execute_and_shorten
        return spec


sys.meta_path.insert(0, Finder)
