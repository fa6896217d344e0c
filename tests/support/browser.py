"""A real browser, with the network off."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextlib.contextmanager
def opened(path, **options):
    """Gives the page, and a list that gets each of its errors, warnings and requests."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page, complaints = browser.new_context(offline=True, **options).new_page(), []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("request", lambda request: request.url.startswith("file:") or complaints.append(request.url))
        page.goto(path.absolute().as_uri())
        yield page, complaints
        browser.close()


def show(page, view):
    page.get_by_role("button", name=view).click()
    page.locator("nav [aria-pressed=true]", has_text=view).wait_for()
    page.evaluate("Promise.all(charts).then(() => null)")
