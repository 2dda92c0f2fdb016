"""Prints "N passed, N failed" for the given JUnit reports. A report that is missing counts as a failure."""

import sys
from pathlib import Path
from xml.etree import ElementTree


def main(reports: list[Path]) -> int:
    passed = 0
    failed = sum(not report.exists() for report in reports)
    for report in filter(Path.exists, reports):
        for case in ElementTree.parse(report).iter("testcase"):
            marks = {child.tag for child in case}
            if marks & {"failure", "error"}:
                failed += 1
            elif "skipped" not in marks:
                passed += 1
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
