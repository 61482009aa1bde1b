import pytest
from console.kit import Console


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts a console. All of one test's share a record."""
    monkeypatch.delenv("UAV_CONSOLE_TOKEN", raising=False)
    consoles = []

    def start(*arguments, folder=tmp_path / "record", **options):
        consoles.append(Console(folder, *arguments, **options))
        return consoles[-1]

    yield start
    for console in consoles:
        console.close()


@pytest.fixture
def console(start):
    console = start()
    assert console.server.listening.wait(30)
    return console
