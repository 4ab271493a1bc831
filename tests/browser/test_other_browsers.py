"""The main job in Firefox and WebKit."""

import pytest
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By

from chatsite.money import dollars
from tests.browser.chat_page import ENDLESS
from tests.browser.other_browsers import firefox, webkit
from tests.gateway.harness import wait_until
from tests.server.replies import assert_counts
from tests.support.site import PATIENCE

# Selenium's WebKit driver uses a deprecated argument of Selenium's own.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:setting remote_server_addr")]

RECORD_FAULTS = """
window.faults = [];
addEventListener("error", (event) => faults.push(event.message));
addEventListener("unhandledrejection", (event) => faults.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => faults.push(event.violatedDirective));
"""


class DrivenPage:
    def __init__(self, driver, url):
        self.driver = driver
        driver.implicitly_wait(PATIENCE)
        self.open(url)

    def open(self, url):
        self.driver.get(url)
        self.driver.execute_script(RECORD_FAULTS)

    def find(self, selector):
        """Waits for it."""
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector):
        return self.find(selector).get_property("textContent")

    def send(self, text):
        self.find("#message").send_keys(text, Keys.ENTER)

    def start_endless(self):
        self.send(ENDLESS)
        wait_until(lambda: "1 2 3" in self.text("[data-reply-status=streaming] [data-answer]"))

    def faults(self):
        return self.driver.execute_script("return faults")


def drawn(status):
    return f"[data-reply-status={status}][aria-busy=false]"


@pytest.mark.parametrize("launch", [firefox, webkit])
def test_a_reply_is_drawn_priced_stopped_kept_and_cancelled_by_leaving(launch, site, gateway, tmp_path):
    answers = [f"{drawn(status)} [data-answer]" for status in ("complete", "stopped")]
    with launch(tmp_path) as driver:
        page = DrivenPage(driver, site.url)
        page.send("/markdown /pace 0")
        for part in ("table", ".katex", ".hljs-keyword"):
            assert page.find(f"{answers[0]} {part}").is_displayed()
        address = driver.current_url
        chat = address.split("/")[-2]
        assert page.text("[data-cost]") == dollars(site.closed_charge(chat)["cost"])

        page.start_endless()
        page.find("#stop").click()
        assert_counts(page.text(answers[1]))
        assert page.text(f"{drawn('stopped')} [data-cost]").startswith("≈ $")
        assert gateway.wait_until_idle()[-1]["outcome"] == "cancelled"
        shown = [page.text(answer) for answer in answers]
        assert page.faults() == []

        page.open(address)
        assert [page.text(answer) for answer in answers] == shown
        page.start_endless()
        assert page.faults() == []
        page.open(f"{site.url}/usage/")
        wait_until(lambda: site.charges(chat)[-1]["status"] == "abandoned")
        assert [call["outcome"] for call in gateway.wait_until_idle()] == ["stop", "cancelled", "cancelled"]
