import pytest

from tests.tracking.scenes import SceneRenderer


@pytest.fixture
def render_scene():
    return SceneRenderer()


@pytest.fixture(params=["default", "permissive"])
def model(request):
    """The name of each packaged tracker model."""
    return request.param
