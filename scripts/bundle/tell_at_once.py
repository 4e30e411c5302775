# SPDX-License-Identifier: MIT
"""A plugin: pytest explains failures at its end, which a crash or a cut-off never reaches."""

import pytest


@pytest.hookimpl(trylast=True)
def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
