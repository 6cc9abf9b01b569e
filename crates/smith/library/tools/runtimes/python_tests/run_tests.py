"""Run a test file: its top level, then its `test_` functions and its unittest cases."""

import inspect
import runpy
import sys
import unittest


def main(path: str) -> bool:
    """The extension's tools can be imported by name."""
    sys.path[:1] = ["tools", "tests", "."]
    suite = unittest.TestSuite()
    for name, value in runpy.run_path(path, run_name="tests").items():
        if inspect.isclass(value) and issubclass(value, unittest.TestCase):
            suite.addTests(unittest.defaultTestLoader.loadTestsFromTestCase(value))
        elif name.startswith("test") and inspect.isfunction(value):
            suite.addTest(unittest.FunctionTestCase(value, description=name))
    if not suite.countTestCases():
        runpy.run_path(path, run_name="__main__")
    return unittest.TextTestRunner().run(suite).wasSuccessful()


sys.exit(not main(sys.argv.pop()))
