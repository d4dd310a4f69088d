from tests.loader.conftest import data, own_data  # noqa: F401
