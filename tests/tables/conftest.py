import pytest

from kernevo import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "data").write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / "data", *arguments, **options)

    return read
