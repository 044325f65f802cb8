"""For the tests of the console in Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.rig import Rig
from tests.support.site import Site


@pytest.fixture(scope="module")
def site(postgres, tmp_path_factory):
    with Rig(postgres.url, tmp_path_factory.mktemp("site")) as rig:
        yield Site(rig)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(site, browser):
    """Fails the test if a script fails, the content policy is broken or another site is asked."""
    with browser.new_context(
        base_url=site.url, locale="en-GB", timezone_id="Asia/Tokyo"
    ) as context:
        page, trouble = context.new_page(), []
        page.on("pageerror", trouble.append)
        page.on("console", lambda said: "Security Policy" in said.text and trouble.append(said))
        page.on("request", lambda sent: sent.url.startswith(site.url) or trouble.append(sent))
        yield page
    assert trouble == []
