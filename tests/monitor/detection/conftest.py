import pytest

from tests.support.replay import Replay


@pytest.fixture
def replay():
    return Replay()
