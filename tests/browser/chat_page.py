"""The chat page as a visitor uses it, and a network that can fail."""

import contextlib
import socket
import threading

from playwright.sync_api import expect

ENDLESS = "/count 4000 /pace 50"
PATIENCE_MS = 30_000
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=PATIENCE_MS)


def counted_to(count):
    """What the gateway answers to `/count`."""
    return " ".join(str(number) for number in range(1, count + 1))


class ChatPage:
    def __init__(self, page, url):
        self.page = page
        # Not exact, as an outside check would ask: no other control may have these words in its name.
        self.box = page.get_by_role("textbox", name="Message")
        self.editor = page.get_by_role("textbox", name="Edit your text")
        self.send_button = page.get_by_role("button", name="Send")
        self.stop_button = page.get_by_role("button", name="Stop")
        self.replies = page.locator("[data-reply-status]")
        self.reply = self.replies.last
        self.answer = self.reply.locator("[data-answer]")
        self.cost = self.reply.locator("[data-cost]")
        self.prompts = page.locator(".prompt")
        self.alert = page.get_by_role("alert")
        self.rows = page.locator("#chats li")
        page.goto(url)

    @property
    def id(self):
        self.page.wait_for_url("**/c/*/")
        return self.page.url.split("/")[-2]

    def store(self, site, conversations, options=""):
        """Give this visitor chats: `store_chats` with its arguments as source. Returns the newest's path."""
        cookies = {each["name"]: each["value"] for each in self.page.context.cookies()}
        imports = "from datetime import timedelta; from tests.chat.stored_chats import store_chats"
        call = f"store_chats({cookies['chatsite_visitor']!r}, {conversations}, {options})"
        return f"/c/{site.shell(f'{imports}; print({call}[0].pk)').strip()}/"

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def send(self, text):
        self.box.fill(text)
        self.send_button.click()

    def ask(self, text, status="complete"):
        self.send(text)
        self.wait_for(status)

    def start(self, text):
        """Send, and wait for the first of the answer."""
        self.send(text)
        expect(self.answer).not_to_be_empty()

    def wait_for(self, status):
        """A reply that has ended is also drawn by then, so its text can be read once and compared."""
        expect(self.reply).to_have_attribute("data-reply-status", status)
        if status != "streaming":
            self.wait_until_drawn()

    def wait_until_drawn(self):
        """Until every reply that has ended is painted, typeset and highlighted, as after a reload."""
        expect(self.reply).to_be_attached()
        ended = "[data-reply-status]:not([data-reply-status=streaming])"
        expect(self.page.locator(f"{ended}[aria-busy=true]")).to_have_count(0)

    def wait_for_more_text(self, characters=40):
        self.page.wait_for_function(
            "([answer, length]) => answer.textContent.length > length",
            arg=[self.answer.element_handle(), len(self.answer.text_content()) + characters],
        )

    def new_chat(self):
        self.page.get_by_role("link", name="New chat").click()

    def open(self, title):
        self.rows.get_by_role("link", name=title).click()
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(title)
        self.wait_until_drawn()

    def choose(self, option):
        self.button("Chat options").click()
        self.page.locator("#chat-menu").get_by_text(option, exact=True).click()

    def open_hit(self, query):
        hit = self.rows.get_by_role("link").filter(has=self.page.locator("mark"))
        self.page.get_by_role("searchbox").clear()
        expect(hit).to_have_count(0)
        self.page.get_by_role("searchbox").fill(query)
        hit.click()

    def edit(self, text, number=0):
        """Type into a message's Edit box, and leave it open."""
        self.button("Edit").nth(number).click()
        self.editor.fill(text)

    def exported(self):
        with self.page.expect_download() as download:
            self.choose("Export as Markdown")
        return download.value.path().read_text()

    def another_tab(self):
        return ChatPage(self.page.context.new_page(), self.page.url)

    def scroller(self, expression):
        return self.page.locator("#scroller").evaluate(f"it => {expression}")

    def wait_until_at_end(self):
        self.page.wait_for_function(
            "it => it.scrollHeight - it.clientHeight - it.scrollTop < 2",
            arg=self.page.locator("#scroller").element_handle(),
        )


class Network:
    """Relays TCP to a site. A connection that it loses goes silent, and neither end is told."""

    def __init__(self, site):
        self._port = site.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._browsers, self._sockets, self._deaf = [], [self._listener], set()
        self._is_up = True
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for each in self._sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def lose_answers(self):
        """What the browser sends on its open connections still arrives."""
        self._deaf.update(self._browsers)

    def go_down(self):
        self._is_up = False
        self._deaf.update(self._sockets)

    def come_back(self):
        self._is_up = True

    def _accept(self):
        with contextlib.suppress(OSError):
            while browser := self._listener.accept()[0]:
                if not self._is_up:
                    browser.close()
                    continue
                site = socket.create_connection(("127.0.0.1", self._port))
                self._browsers.append(browser)
                self._sockets += [browser, site]
                for ends in ((browser, site), (site, browser)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if target not in self._deaf:
                    target.sendall(data)
                elif data.startswith(b"GET "):
                    # A browser that loads a page gives up on a stale connection by itself, but takes minutes.
                    source.shutdown(socket.SHUT_RDWR)
            if target not in self._deaf:
                target.shutdown(socket.SHUT_WR)
