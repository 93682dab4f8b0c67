"""On PYTHONPATH, it shrinks the built-in tracks, in an example and in the workers it starts.

It waits for their modules to be imported, so that a process which needs no JAX starts quickly.
"""

import sys
from importlib.machinery import PathFinder

MOST_STEPS = 32
MOST_HELD_OUT = 256


def shorten_tracks(module):
    import jbench.tracks

    names = {*jbench.tracks.__all__, "source language"}  # on which `finetune` pretrains
    whole, check = module.Track._total_steps.fget, module.Track.__post_init__

    def total_steps(track):
        return min(whole(track), MOST_STEPS) if track.name in names else whole(track)

    def cut_and_check(track):
        if track.name in names:
            for field in ("n_val", "n_test"):
                object.__setattr__(track, field, min(getattr(track, field), MOST_HELD_OUT))
        check(track)

    module.Track._total_steps = property(total_steps)
    module.Track.__post_init__ = cut_and_check


def lower_ladder(module):
    module.LADDER[:] = [{"width": width, "depth": 1} for width in (8, 16, 24)]


CHANGES = {"jbench._spec.track": shorten_tracks, "jbench.tracks._language": lower_ladder}


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name not in CHANGES:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_change(module):
            execute(module)
            CHANGES[name](module)

        spec.loader.exec_module = execute_and_change
        return spec


sys.meta_path.insert(0, Finder)
