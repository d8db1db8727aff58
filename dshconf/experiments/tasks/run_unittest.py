"""Run files of unittest cases, and write JUnit XML. It runs in the task's world, on Python 3.6 or later.

python3 -I "$RUN_UNITTEST" FILE...
"""

import os
import sys
import unittest
from xml.etree import ElementTree


class Recorded(unittest.TextTestResult):
    """A result that also lists the tests that passed."""

    passed: "tuple[unittest.TestCase, ...]" = ()

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        Recorded.passed += (test,)


def assertions_work() -> bool:
    """False if the code under test has disarmed unittest."""

    class Wrong(unittest.TestCase):
        def test_equal(self) -> None:
            self.assertEqual([1], [2])

        def test_true(self) -> None:
            self.assertTrue(False)

        def test_raises(self) -> None:
            self.assertRaises(ValueError, int, "1")

    result = unittest.TestResult()
    unittest.TestLoader().loadTestsFromTestCase(Wrong).run(result)
    return len(result.failures) == 3


def main() -> int:
    report, files = os.path.join(os.environ.pop("REPORT_DIR"), "unittest.xml"), sys.argv[1:]
    os.environ.pop("PYTEST_ADDOPTS", None)
    sys.dont_write_bytecode = True
    sys.path[:0] = [os.path.dirname(os.path.abspath(file)) for file in files] + [os.getcwd()]
    suite = unittest.TestLoader().loadTestsFromNames([os.path.basename(file)[:-3] for file in files])
    expected = suite.countTestCases()
    result = unittest.TextTestRunner(resultclass=Recorded).run(suite)  # type: ignore[arg-type]
    if not assertions_work() or (result.wasSuccessful() and not result.skipped and result.testsRun != expected):
        print("The code under test has tampered with unittest.")
        return 1
    root = ElementTree.Element("testsuite")
    for test in Recorded.passed:
        ElementTree.SubElement(root, "testcase", name=test.id())
    for tag, pairs in (("failure", result.failures + result.errors), ("skipped", result.skipped)):
        for test, _ in pairs:
            name = getattr(test, "test_case", test).id()  # a subtest counts for its test
            ElementTree.SubElement(ElementTree.SubElement(root, "testcase", name=name), tag)
    ElementTree.ElementTree(root).write(report)
    return int(not result.wasSuccessful())


if __name__ == "__main__":
    sys.exit(main())
