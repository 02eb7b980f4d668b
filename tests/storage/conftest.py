import pytest

from tests.support.cloud import object_store


@pytest.fixture(scope="module", params=["gs", "s3"])
def server(request):
    with object_store(request.param) as front:
        yield front


@pytest.fixture
def folder(server):
    server.reset()
    return server.folder()
