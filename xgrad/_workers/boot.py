"""A worker's first lines, run as a script by whichever interpreter has the framework.

It makes only xgrad and the adapter importable from where xgrad is installed. Adding
that whole folder to the path would bring its NumPy along.
"""

import importlib
import importlib.util
import json
import sys


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 (the user names this interpreter)
        sys.exit("xgrad needs Python 3.11 or later, and this is " + sys.version.split()[0])
    if not importlib.util.find_spec("numpy"):
        sys.exit("NumPy is not installed in " + sys.executable)
    for name, origin in json.loads(sys.argv[1]).items():
        spec = importlib.util.spec_from_file_location(name, origin)
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    importlib.import_module("xgrad._workers.serve").serve(int(sys.argv[2]))


if __name__ == "__main__":
    main()
