import itertools

import pytest

from tests.sources.reading import read


@pytest.fixture
def write(tmp_path):
    """Put bytes or text in a file whose name says nothing of its format."""
    numbers = itertools.count()

    def write(content):
        path = tmp_path / f"input{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, **needs: read(write(content), **needs)
