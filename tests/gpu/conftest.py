from tests.video.conftest import made  # noqa: F401
