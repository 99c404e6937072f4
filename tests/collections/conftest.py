from tests.store.conftest import postgres, replica, store_url  # noqa: F401
