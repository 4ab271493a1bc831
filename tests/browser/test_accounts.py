"""From the link that `serve` prints to an invited person's chat, in Chromium."""

from playwright.sync_api import expect

from tests.accounts.people import PASSWORD, public_settings
from tests.browser.chromium import assert_accessible
from tests.support.site import provider_settings

PATIENCE_MS = 60_000


def create_account(page, name, password=PASSWORD):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password", exact=True).fill(password)
    page.get_by_label("Password confirmation").fill(password)
    page.get_by_role("button", name="Create account").click()


def sign_in(page, name, password):
    page.get_by_label("Username").fill(name)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Sign in").click()


def see(locator):
    expect(locator).to_be_visible(timeout=PATIENCE_MS)


def test_first_operator_invites_a_guest_who_keeps_their_chat(new_site, gateway, new_page):
    site = new_site(**public_settings() | provider_settings(gateway))
    operator, guest = new_page(), new_page()
    first_link = site.wait_for_log(rf"{site.url}/accounts/join/\S+")[0]
    operator.goto(first_link)
    create_account(operator, "ada", "password123")
    see(operator.get_by_text("This password is too common"))
    assert_accessible(operator)
    create_account(operator, "ada")
    operator.wait_for_url("**/admin/")
    operator.goto(f"{site.url}/admin/auth/user/add/")
    operator.get_by_label("For:").fill("Bob")
    operator.get_by_role("button", name="Save").click()
    link = operator.get_by_label("For Bob").input_value()

    guest.goto(site.url)
    guest.get_by_role("textbox", name="Message").fill("/say Kept for later")
    guest.get_by_role("button", name="Send").click()
    see(guest.locator("[data-reply-status=complete]"))
    chat_url, second_tab = guest.url, guest.context.new_page()
    second_tab.goto(first_link)
    see(second_tab.get_by_role("heading", name="This link no longer works"))
    assert_accessible(second_tab)
    second_tab.goto(link)
    create_account(second_tab, "bob")
    # The first tab follows the sign-in by itself, and then the sign-out.
    see(guest.get_by_role("button", name="Sign out"))
    expect(guest.locator("[data-answer]")).to_have_text("Kept for later")
    second_tab.goto(f"{site.url}/accounts/password/")
    assert_accessible(second_tab)
    second_tab.goto(f"{site.url}/accounts/sign-out/")
    second_tab.get_by_role("button", name="Sign out").click()
    expect(guest.get_by_text("Kept for later")).to_have_count(0, timeout=PATIENCE_MS)

    guest.goto(f"{site.url}/accounts/sign-in/?next={chat_url}")
    sign_in(guest, "bob", "not the password")
    see(guest.get_by_role("alert").get_by_text("The username or the password is wrong."))
    assert_accessible(guest)
    sign_in(guest, "Bob", PASSWORD)
    see(guest.locator("[data-answer]").get_by_text("Kept for later"))
