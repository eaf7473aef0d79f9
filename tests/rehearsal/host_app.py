"""The repository's app, or the one named, with the layer built for the emulator's Python."""

import runpy
import sys

from sunward_stacks.packaging import target

target.for_function = lambda *_: target.BuildTarget("{}.{}".format(*sys.version_info), platforms=())
runpy.run_path(sys.argv[1] if sys.argv[1:] else "app.py", run_name="__main__")
