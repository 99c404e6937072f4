import pytest

from tests.interfaces.browser import PATIENCE_MS, chromium
from tests.interfaces.explorer.corpus import DOCUMENTS, FickleReranker
from tests.interfaces.explorer.driver import Explorer, Site
from tests.interfaces.serving import SETTINGS, serving, workplace
from tests.support.models import named


@pytest.fixture(scope="package")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="package")
def local(tmp_path_factory):
    """In process, with no keys."""
    settings = SETTINGS | {"models.reranker": named(FickleReranker)}
    with serving(workplace(tmp_path_factory, settings)) as server:
        yield Site(server).store(*DOCUMENTS)


@pytest.fixture(scope="package")
def streamed(on_streams):
    """On streams, with keys, in a collection of its own."""
    return Site(on_streams, "ferries", needs_key=True).store(*DOCUMENTS)


@pytest.fixture(params=["local", "streamed"])
def site(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, or on anything that the page's policy had to block."""
    page = browser.new_page()
    errors = []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", lambda line: "Failed to load" in line.text or errors.append(line.text))
    yield page
    page.close()
    assert errors == []


@pytest.fixture
def explorer(page):
    return Explorer(page)
