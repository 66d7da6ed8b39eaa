import pytest

from tests.providers.sdk_server import SdkServer


@pytest.fixture
def server():
    with SdkServer() as running:
        yield running
