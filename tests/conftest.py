import re

import pytest
from hypothesis import HealthCheck, settings

from support import dsh
from support.user import User

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A user with an empty home and a simulated agy. This process gets the same environment."""
    user = User(tmp_path)
    user.take_over(monkeypatch)
    yield user
    assert not user.agy.survivors(), "agy or a child of it outlived the test"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_dsh") and not dsh.COMMAND.exists():
        pytest.skip("needs dsh: the dependency group `oracle`")


def pytest_addoption(parser):
    parser.addoption(
        "--no-missing-programs",
        action="store_true",
        help="fail a test that would skip because a real client or an oracle is not installed",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-missing-programs"):
        reason = report.longrepr[2]
        if re.search(r"needs (dsh|Node|git-lfs|the package|`unshare`)", reason):
            report.outcome, report.longrepr = "failed", reason
    return report
