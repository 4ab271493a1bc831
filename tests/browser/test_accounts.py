"""From the link that `serve` prints to an invited person's chat, in Chromium."""

import socket

from playwright.sync_api import expect

from tests.accounts.people import PASSWORD, public_settings
from tests.browser.chat_page import PHONE, ChatPage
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


def impatient_click(page, name):
    """Gives a click on that button which, unlike Playwright's own, waits for no earlier click's page."""
    button = page.get_by_role("button", name=name)
    button.scroll_into_view_if_needed()
    box = button.bounding_box()

    def click():
        with page.expect_request(lambda request: request.method == "POST"):
            page.mouse.click(box["x"] + 5, box["y"] + 5)

    return click


def test_owner_goes_public_keeps_their_chats_and_clicks_twice(new_site, gateway, new_page):
    site = new_site(**provider_settings(gateway))
    page = new_page(permissions=["clipboard-read", "clipboard-write"])
    by_name = site.url.replace("127.0.0.1", "localhost")
    page.context.add_cookies([{"name": "chatsite_visitor", "value": "earlier", "url": by_name}])
    with site.connect("chatsite_visitor=earlier") as tab:
        path = f"/c/{tab.ask('/say From localhost')['chat']}/"
    ChatPage(page, site.url).ask("/say From the address")
    chat = ChatPage(page, by_name + path)
    expect(chat.answer).to_have_text("From localhost")
    expect(chat.rows).to_have_count(2)
    expect(page).to_have_url(site.url + path)

    site.stop()
    site.settings["CHATSITE_PUBLIC_URL"] = by_name
    site.start()
    page.goto(site.wait_for_log(rf"{by_name}/accounts/join/\S+")[0])
    create_account(page, "ada")
    page.get_by_role("link", name="Open the chat").click()
    page.get_by_role("link", name="Chats from local mode").click()
    assert_accessible(page)
    page.get_by_role("button", name="Move to my account").click()
    expect(chat.rows).to_have_count(2)

    with socket.create_server(("127.0.0.1", 0)) as slow_provider:
        slow_provider.settimeout(PATIENCE_MS / 1000)
        page.goto(f"{by_name}/admin/catalog/provider/add/")
        page.get_by_label("Name:").fill("Slow")
        page.get_by_label("Base URL").fill(f"http://127.0.0.1:{slow_provider.getsockname()[1]}/v1")
        click = impatient_click(page, "Test connection")
        click()
        with slow_provider.accept()[0]:
            click()
    see(page.get_by_text("Saved, but the connection failed"))
    assert len(site.sql("SELECT * FROM catalog_provider WHERE name = 'Slow'")) == 1

    page.set_viewport_size(PHONE["viewport"])
    page.goto(f"{by_name}/admin/accounts/invitation/add/")
    page.get_by_label("For:").fill("Bob")
    page.get_by_role("button", name="Save").click()
    link = page.get_by_label("For Bob").input_value()
    page.reload()
    page.get_by_role("button", name="Copy").click()
    see(page.get_by_role("button", name="Copied"))
    assert page.evaluate("navigator.clipboard.readText()") == link
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    assert_accessible(page)
    assert "Traceback" not in site.log()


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

    # A guest's drafts come along, and the next person finds none.
    second_tab.close()
    guest.get_by_role("button", name="Sign out").click()
    see(guest.get_by_role("link", name="Sign in"))
    chat = ChatPage(guest, site.url)
    chat.ask("Hello")
    chat.box.fill("Not sent yet")
    guest.get_by_role("link", name="Sign in").click()
    sign_in(guest, "ada", PASSWORD)
    expect(chat.box).to_have_value("Not sent yet")
    expect(chat.prompts).to_have_text("Hello")
    chat_url = guest.url
    guest.goto(f"{site.url}/admin/")
    guest.get_by_role("button", name="Log out").click()
    expect(chat.box).to_have_value("")
    assert guest.evaluate("localStorage.length") == 0
    guest.goto(chat_url)
    guest.get_by_role("link", name="Sign in").click()
    sign_in(guest, "ada", PASSWORD)
    expect(chat.prompts).to_have_text("Hello")
