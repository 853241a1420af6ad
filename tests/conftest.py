import json
import os
import signal
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize="FUZZ" not in os.environ,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("FUZZ", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

#: In CI, a test that lacks its data or an extra fails. A skip there would pass unseen.
IS_CI = os.environ.get("CI", "").lower() not in ("", "0", "false")
if IS_CI:
    pytest.importorskip = lambda name, *_, **__: import_module(name)


def pytest_sessionstart(session):
    """Compiles once, before any parallel workers start."""
    if not hasattr(session.config, "workerinput"):
        from kernevo.search.warm_up import compile_search

        compile_search(has_strings=True)


@pytest.fixture(autouse=True)
def ctrl_c_interrupts():
    """A background job starts with SIGINT ignored. Importing polars makes it restart system calls."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("KERNEVO_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        give_up = pytest.fail if IS_CI else pytest.skip
        give_up("the public data is absent: put it in ../shared/data, or set KERNEVO_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def encoder_folder():
    """That of the real default encoder, which is downloaded if need be."""
    from kernevo import InputError
    from kernevo.strings.encoder_files import files_from
    from kernevo.strings.encoders import encoder_for

    try:
        return files_from(encoder_for(None).source).tokenizer.parent
    except InputError as problem:
        (pytest.fail if IS_CI else pytest.skip)(str(problem))


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder."""
    from kernevo.cli import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run


@pytest.fixture
def own_kernel_names():
    """The parser forgets any base kernel that the test defines."""
    from kernevo.kernels.atoms import ATOMS

    before = dict(ATOMS)
    yield
    ATOMS.clear()
    ATOMS.update(before)
