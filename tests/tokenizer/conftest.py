import os

import pytest

from tests.tokenizer.harness import Driver

os.environ["TOKENIZERS_PARALLELISM"] = "false"


@pytest.fixture(scope="session")
def pipit():
    """The driver's exit status also tells of leaks, under ASan."""
    driver = Driver()
    yield driver
    driver.close()
