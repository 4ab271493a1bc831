from tests.ledger.conftest import books, no_old_news, unpriced  # noqa: F401
