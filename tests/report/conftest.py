import shutil

import pytest
from support import report as studies

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def two_models(tmp_path_factory):
    return studies.two_models(tmp_path_factory.mktemp("two-models")).study


@pytest.fixture(scope="session")
def two_models_page(two_models):
    return two_models.report()


@pytest.fixture(scope="session")
def odd_export(tmp_path_factory):
    """The page and the exported files of a study that has markup wherever a user can put it."""
    folder = tmp_path_factory.mktemp("odd")
    studies.odd_names(folder)
    return studies.seedwise.open(folder).report(export=folder / "paper"), folder / "paper"


@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=_OFFLINE)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """Opens a report. The test fails if the page logs, throws, shows a dialog or fetches."""
    context, trouble = chromium.new_context(offline=True), []

    def open_page(path, width=1200):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(str(error)))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda asked: asked.url.startswith(own) or trouble.append(asked.url))
        page.goto(path.as_uri())
        if page.locator("#browser").count():
            page.wait_for_selector("#browser-rows li")
        return page

    yield open_page
    context.close()
    assert trouble == []
