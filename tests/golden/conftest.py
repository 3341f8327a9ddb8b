import pytest


@pytest.fixture
def assert_as_recorded(request):
    """Compare a text with its file, or rewrite the file under --update-golden."""

    def check(text, path):
        if request.config.getoption("--update-golden"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        assert text == path.read_text(), (
            'if you meant this, run: make test ARGS="tests/golden --update-golden"'
        )

    return check
