"""Sending, stopping and redoing replies, and what they cost."""

import re

import pytest
from playwright.sync_api import expect

from chatsite.money import dollars, exact, parse_amount
from tests.browser.chat_page import ENDLESS, ChatPage, counted_to
from tests.gateway.harness import TEST_MODEL, require_test_model, run_gateway
from tests.support.site import provider_settings


@pytest.fixture
def chat(page, site):
    return ChatPage(page, site.url)


def test_a_reply_is_busy_until_its_formula_is_typeset(chat):
    # A route that does nothing holds its request until it is removed.
    chat.page.route("**/katex.min.css", lambda route: None)
    with chat.page.expect_request("**/katex.min.css"):
        chat.send("/say $x^2$")
    expect(chat.reply).to_have_attribute("data-reply-status", "complete")
    expect(chat.reply).to_have_attribute("aria-busy", "true")
    chat.page.unroute("**/katex.min.css")
    chat.wait_for("complete")
    assert chat.answer.locator(".katex").count() == 1


def test_a_reply_shows_its_cost_everywhere_and_is_the_same_after_a_reload(chat, site):
    chat.ask("Stop sending this message /markdown /pace 0")
    charge = site.closed_charge(chat.id)
    expect(chat.reply.locator("table").first).to_be_visible()
    streamed = chat.answer.text_content()
    for _ in range(2):
        for figure in (chat.cost, chat.page.locator("#total"), chat.rows.locator(".spent")):
            expect(figure).to_have_text(dollars(charge["cost"]))
        expect(chat.reply).to_contain_text(f"· {charge['input_tokens']} in")
        expect(chat.send_button).to_have_count(1)
        expect(chat.stop_button).to_have_count(0)
        chat.page.reload()
    chat.wait_until_drawn()
    assert chat.answer.text_content() == streamed
    chat.cost.click()
    expect(chat.page.get_by_role("dialog")).to_contain_text(f"${exact(charge['cost'])}")


@pytest.mark.parametrize("how", ["button", "escape"])
def test_stop_ends_the_call_and_keeps_the_text_with_an_estimate(chat, gateway, how):
    chat.start(ENDLESS)
    expect(chat.cost).to_contain_text("≈ $0.0")
    expect(chat.cost).not_to_have_text(chat.cost.text_content())
    chat.stop_button.click() if how == "button" else chat.page.keyboard.press("Escape")
    chat.wait_for("stopped")
    assert [call["outcome"] for call in gateway.wait_until_idle()] == ["cancelled"]
    expect(chat.answer).to_contain_text("1 2 3")
    expect(chat.reply).to_contain_text("Stopped.")
    expect(chat.reply).to_contain_text(re.compile(r"· ≈\s\d+ in · ≈\s\d+ out"))
    chat.cost.click()
    expect(chat.page.get_by_role("dialog")).to_contain_text("Ceiling")


def test_escape_closes_a_menu_without_stopping_and_a_double_click_does_not_stop(chat):
    chat.box.fill(ENDLESS)
    chat.send_button.dblclick()
    chat.button("Chat options").click()
    chat.page.keyboard.press("Escape")
    expect(chat.page.locator("#chat-menu")).to_be_hidden()
    chat.wait_for_more_text()
    chat.wait_for("streaming")


def test_escape_that_leaves_something_does_not_also_stop_the_reply(chat):
    keyboard, search = chat.page.keyboard, chat.page.get_by_role("searchbox")
    chat.start(ENDLESS)
    keyboard.press("Control+k")
    keyboard.type("count")
    expect(chat.rows.locator("mark")).to_be_visible()
    for key in ("Tab", "Escape"):
        keyboard.press(key)
    expect(search).to_be_empty()
    expect(chat.rows.locator("mark")).to_have_count(0)
    keyboard.press("Escape")
    expect(chat.box).to_be_focused()
    for name in ("Chat settings", "Chat options", "Edit"):
        chat.button(name).click()
        # A key that is held down repeats.
        keyboard.down("Escape")
        keyboard.down("Escape")
        keyboard.up("Escape")
    chat.wait_for_more_text()
    chat.box.fill("next")
    chat.box.press("Enter")
    expect(chat.alert).to_contain_text("still running")
    keyboard.press("Escape")
    chat.wait_for("stopped")
    expect(chat.alert).to_be_hidden()


def test_a_question_stopped_before_any_output_stays_and_the_next_is_answered(chat, gateway):
    gateway.configure(strict_turns=True, stall=60)
    chat.send("First question")
    gateway.wait_for_call(lambda call: True)
    chat.stop_button.click()
    chat.wait_for("stopped")
    gateway.configure(stall=0)
    chat.ask("/count 3")
    expect(chat.prompts).to_have_text(["First question", "/count 3"])


def test_a_failed_reply_keeps_its_text_and_can_be_retried(chat, gateway):
    gateway.configure(next_faults=["cut 3"])
    chat.ask("/count 9", "failed")
    expect(chat.answer).to_have_text("1 2 3")
    expect(chat.reply).to_contain_text("cut off")
    chat.page.get_by_role("button", name="Retry").click()
    expect(chat.answer).to_have_text(counted_to(9))
    expect(chat.reply).to_contain_text("2/2")


def test_a_wait_before_an_automatic_retry_is_shown(chat, gateway):
    gateway.configure(next_faults=["429"], retry_after=2)
    chat.send("/count 3")
    expect(chat.reply).to_contain_text("Asking again in")
    chat.wait_for("complete")
    expect(chat.reply).not_to_contain_text("Asking again")


def test_reasoning_is_folded_with_its_duration(chat):
    chat.ask("/think 10 /count 3")
    thoughts = chat.reply.locator(".reasoning .prose")
    for _ in range(2):
        expect(chat.answer).to_have_text("1 2 3")
        expect(thoughts).to_be_hidden()
        chat.reply.get_by_text(re.compile(r"Thought for [\d.]+ s")).click()
        expect(thoughts).not_to_be_empty()
        chat.page.reload()


def test_edit_and_regenerate_make_branches_whose_costs_all_count(chat, site, gateway):
    chat.ask("/say one")
    chat.ask("/say two")
    chat.button("Edit").first.click()
    chat.page.get_by_role("textbox", name="Edit your text").fill("/say uno")
    chat.page.keyboard.press("Enter")
    expect(chat.prompts).to_have_text(["/say uno"])
    chat.button("Regenerate").click()
    expect(chat.reply).to_contain_text("3/3")
    chat.button("Previous version").click()
    expect(chat.reply).to_contain_text("2/3")
    chat.page.keyboard.press("Enter")
    expect(chat.prompts).to_have_text(["/say one", "/say two"])
    chat.page.reload()
    chat.ask("/say three")
    assert [each["content"] for each in gateway.requests()[-1]["messages"]][1::2] == ["one", "two"]
    total = sum(charge["cost"] for charge in site.charges(chat.id))
    expect(chat.page.locator("#total")).to_have_text(dollars(total))


def test_earlier_turns_cannot_be_redone_or_switched_while_a_reply_runs(chat, gateway):
    chat.ask("/say one")
    chat.button("Regenerate").click()
    expect(chat.reply).to_contain_text("2/2")
    chat.wait_for("complete")
    chat.start(ENDLESS)
    for name in ("Regenerate", "Previous version"):
        chat.button(name).click()
        expect(chat.alert).to_contain_text("A reply is still running")
        chat.button("Dismiss").click()
    assert len(gateway.calls()) == 3


def test_settings_reach_the_provider_and_continue_extends_a_truncated_reply(chat, gateway):
    chat.button("Chat settings").click()
    chat.page.get_by_label("System prompt").fill("Be brief.")
    chat.page.get_by_label("Answer length").fill("99999")
    chat.button("Save").click()
    expect(chat.page.locator("#max-tokens:invalid")).to_be_visible()
    chat.page.get_by_label("Answer length").fill("5")
    chat.button("Save").click()
    chat.page.reload()
    chat.ask("/count 50", "truncated")
    chat.page.reload()
    chat.button("Continue").click()
    expect(chat.reply).to_contain_text("2/2")
    expect(chat.answer).to_have_text(re.compile(r"^1 2 3 4 5 \S"))
    assert [call["cap"] for call in gateway.calls()] == [5, 5]
    assert gateway.requests()[-1]["messages"][0] == {"role": "system", "content": "Be brief."}


def test_copy_gives_the_markdown(chat):
    chat.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    chat.ask("/say some **bold** text")
    chat.button("Copy reply").click()
    expect(chat.page.locator(".is-done")).to_be_visible()
    assert chat.page.evaluate("navigator.clipboard.readText()") == "some **bold** text"


def test_the_forecast_follows_the_draft_and_near_a_budget_covers_the_hold(page, new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_DAILY_BUDGET="1000")
    chat, forecast = ChatPage(page, site.url), page.locator("#forecast")
    expect(forecast).to_have_text(re.compile(r"about \$0\.001\d?$"))
    chat.ask("/count 3")
    site.sql(f"UPDATE ledger_spend SET counted = {parse_amount('900')}")
    for text in ("/count 3 " + "长" * 4000, "/count 3 " + "x" * 9000):
        with page.expect_response("**/outlook/"):
            page.reload()
        with page.expect_response(
            lambda response: "draft_bytes=200" not in (response.request.post_data or "draft_bytes=200")
        ) as asked:
            chat.box.fill(text)
        expect(forecast).to_have_text(asked.value.json()["forecast"])
        most = parse_amount(forecast.text_content().partition("at most")[2])
        chat.ask(text)
        assert 1 <= most / site.charges(chat.id)[-1]["hold"] < 1.25


def test_a_budget_lowers_the_cap_counts_a_ceiling_and_then_refuses(page, new_site, gateway):
    site = new_site(**provider_settings(gateway), CHATSITE_DAILY_BUDGET="0.005")
    chat = ChatPage(page, site.url)
    expect(page.locator(".outlook")).to_contain_text("at most $0.005$0.005 left of the site's daily budget")
    chat.start(ENDLESS)
    expect(chat.reply).to_contain_text("tokens to stay within the budget")
    chat.stop_button.click()
    expect(page.locator("#allowance")).to_have_class("is-low")
    chat.send("One more")
    expect(chat.alert).to_contain_text(re.compile("is only reserved.*It resets on"))
    expect(chat.box).to_have_value("One more")
    expect(chat.replies).to_have_count(1)

    chat.button("Edit").click()
    page.get_by_role("textbox", name="Edit your text").fill("Shorter")
    chat.button("Submit").click()
    expect(page.get_by_role("textbox", name="Edit your text")).to_have_value("Shorter")
    page.reload()
    expect(chat.box).to_have_value("One more")
    page.get_by_role("link", name="Usage and data").click()
    expect(page.locator(".budget.is-low")).to_contain_text("left of $0.005")


def test_an_open_page_follows_what_the_operator_changes_in_another_process(page, new_site, gateway):
    site = new_site(**provider_settings(gateway))
    chat, outlook = ChatPage(page, site.url), page.locator(".outlook")
    chat.ask("/count 2")
    save = "row = {}.objects.get(); row.{field} = {value}; row.save(update_fields=['{field}'])"
    site.shell("Budget.objects.create(scope='site', amount=10**10)")
    expect(outlook).to_contain_text("daily budget ($1.00)")
    for model, field, closed, opened, refusal, line in (
        ("Controls", "is_paused", True, False, "paused all spending", "paused all spending"),
        ("Budget", "amount", 1, 2 * 10**10, "could cost more", "$0 left"),
        ("Model", "is_enabled", False, True, "No model is available", ""),
        ("Visitor", "is_blocked", True, False, "blocked you", ""),
    ):
        with page.expect_response("**/outlook/"):
            site.shell(save.format(model, field=field, value=closed))
        expect(outlook).to_contain_text(line)
        with page.expect_response("**/outlook/"):
            chat.send("/count 3")
        expect(chat.alert).to_contain_text(refusal)
        site.shell(save.format(model, field=field, value=opened))
        expect(chat.alert).to_be_hidden()
        expect(outlook).to_contain_text("Next reply: about")
    chat.send_button.click()
    expect(chat.answer).to_have_text("1 2 3")
    chat.wait_for("complete")

    # The cap refuses, while the line under the box shows the allowance, which has less left.
    allowance = "Budget.objects.create(scope='visitor', amount=10**8, counts='likely')"
    site.shell(f"{save.format('Budget', field='amount', value=12 * 10**7)}; {allowance}")
    expect(outlook).to_contain_text("your daily budget ($0.01)")
    chat.send("word " * 4000)
    expect(chat.alert).to_contain_text("the site's daily budget")
    with page.expect_response("**/outlook/"):
        chat.box.fill("word " * 6000)
    site.shell("row = Budget.objects.get(scope='site'); row.amount = 10**10; row.save()")
    expect(chat.alert).to_be_hidden()


def test_an_estimate_turns_into_the_settled_figure_without_a_reload(page, new_site):
    with run_gateway("genmux", settle_delay=1) as gateway:
        site = new_site(**provider_settings(gateway, "genmux"), CHATSITE_UNIT_RATE="0.001")
        chat = ChatPage(page, site.url)
        chat.start(ENDLESS)
        chat.stop_button.click()
        expect(chat.cost).to_have_text(re.compile(r"^\$"))
        settled = dollars(site.closed_charge(chat.id)["cost"])
        for figure in (chat.cost, page.locator("#total"), chat.rows.locator(".spent")):
            expect(figure).to_have_text(settled)


def test_turns_left_out_of_the_context_are_mentioned(page, new_site, gateway):
    # A site of its own, since it remembers the window.
    chat = ChatPage(page, new_site(**provider_settings(gateway)).url)
    chat.ask("/count 3 " + "word " * 600)
    gateway.configure(context_length=500)
    chat.ask("/count 3")
    expect(chat.reply).to_contain_text("left out to fit the model's window: 1")


def test_the_page_follows_the_local_models_download_and_then_switches_to_it(page, new_site, gateway):
    site = new_site(**provider_settings(gateway))
    change = "model = Model.objects.get(name='big'); model.preparation = {}; model.save()"
    site.shell(
        "Model.objects.update(is_default=False); Model.objects.create(provider=Provider.objects.get(), "
        "name='big', is_default=True, preparation={'state': 'downloading', 'progress': 0.25, 'detail': ''})"
    )
    chat = ChatPage(page, site.url)
    expect(page.locator("#preparation")).to_contain_text("Downloading the local model: 25%")
    expect(page.locator("#model-name")).to_contain_text("scripted", ignore_case=True)
    site.shell(change.format(None))
    expect(page.locator("#preparation")).to_be_hidden()
    expect(page.locator("#model-name")).to_have_text("big")

    page.locator("#open-models").click()
    page.locator("#models").get_by_role("button", name="$0.82 in · $2.55 out").click()
    chat.ask("/count 3")
    chat.new_chat()
    expect(page.locator("#model-name")).to_contain_text("scripted", ignore_case=True)


@pytest.mark.slow
def test_a_real_model_answers_and_is_stopped_by_the_button_and_by_closing_the_tab(page, new_site):
    require_test_model()
    site = new_site(CHATSITE_LOCAL_MODEL=TEST_MODEL, CHATSITE_MAX_OUTPUT_TOKENS=600)
    chat = ChatPage(page, site.url)
    expect(page.locator("#model-name")).to_contain_text("135M", timeout=180_000)
    chat.send("What is the capital of France? Answer in one word.")
    expect(chat.reply).to_contain_text(re.compile(r"^[^≈]*\$0\.\d+ pretend · \d+ in"), timeout=180_000)
    expect(chat.answer).not_to_be_empty()
    for status in ("stopped", "abandoned"):
        chat.new_chat()
        chat.start("Write a long story about a lighthouse keeper, in ten chapters.")
        id = chat.id
        chat.stop_button.click() if status == "stopped" else page.close()
        charge = site.closed_charge(id)
        assert (charge["status"], charge["basis"]) == (status, "estimated")
