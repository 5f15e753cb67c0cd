import pytest

from team import nodes
from team.teams import Team


@pytest.fixture
def team(tmp_path):
    with Team(tmp_path, [nodes.shared().url]) as team:
        yield team


@pytest.fixture(scope="module")
def lasting_team(tmp_path_factory):
    """For tests that only read."""
    with Team(tmp_path_factory.mktemp("team"), [nodes.shared().url]) as team:
        yield team
