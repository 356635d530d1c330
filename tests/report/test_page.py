import pytest

from otel_evidence.report import html_report
from otel_evidence.report.outcome import Ack, Outcome
from otel_evidence.report.text import plain
from tests.report.samples import (
    HOSTILE,
    chain,
    digest,
    hostile_outcome,
    outcome_of,
    tampered,
    unwitnessed,
)
from tests.services.chromium import chromium  # noqa: F401

pytestmark = pytest.mark.service


@pytest.fixture
def open_page(chromium, tmp_path):  # noqa: F811
    """Opens a report. The page must log no error, and ask for nothing but itself."""
    pages, faults, path = [], [], tmp_path / "report.html"

    def open_it(outcome, **settings):
        path.write_text("".join(html_report.render(outcome)), encoding="utf-8")
        pages.append(page := chromium.new_page(**settings))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda request: request.url == path.as_uri() or faults.append(request))
        page.goto(path.as_uri())
        return page

    yield open_it
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def mixed():
    spans = [*chain("fine", "look"), *unwitnessed("lost", "mail"), *tampered("bad", "transfer")]
    return outcome_of(
        *spans,
        *unwitnessed("cut", "sync"),
        straddling={"cut", "bad"},
        trace_url="https://traces.invalid/trace/{trace_id}?x=1",
    )


def operations(page):
    return page.locator(".action .title b").all_inner_texts()


def test_totals_chains_and_traces_are_drawn_worst_first(open_page, mixed):
    page = open_page(mixed)
    assert page.locator("#totals b").all_inner_texts() == ["4", "1", "1", "1", "1"]
    assert operations(page) == ["transfer", "mail", "sync", "look"]
    broken = page.locator(".link.broken").evaluate_all("links => links.map(l => l.dataset.stage)")
    assert broken == ["tool", "effect", "effect"]
    first = page.locator(".action").first
    assert "cents" in first.locator(".finding").inner_text()
    assert first.locator("tr.faulty td").all_inner_texts() == [
        digest("bad")[:12],
        digest("more")[:12],
        "-",
    ]
    link = first.locator("a.trace")
    assert link.get_attribute("href") == f"https://traces.invalid/trace/{digest('bad')}?x=1"


def test_an_action_opens_from_the_keyboard(open_page, mixed):
    action = open_page(mixed).locator(".action.edge")
    assert not action.locator(".body").is_visible()
    action.locator("summary").press("Enter")
    assert "--margin" in action.locator(".body").inner_text()


def test_filters_combine(open_page, mixed):
    page = open_page(mixed)
    page.select_option("#rule", "missing_effect")
    assert operations(page) == ["mail", "sync"]
    page.get_by_role("button", name="Quarantine").click()
    assert operations(page) == ["mail"]
    page.fill("#search", "sync")
    assert page.inner_text("#position") == "No action matches."
    page.get_by_role("button", name="All actions").click()
    assert operations(page) == ["sync"]
    page.fill("#search", digest("lost").upper())
    assert operations(page) == ["mail"]


def counts(page):
    return page.locator("#totals b").all_inner_texts()


def test_counts_follow_the_other_filters_and_one_button_clears_them(open_page, mixed):
    page = open_page(mixed)
    page.fill("#search", "mail")
    assert counts(page) == ["1", "0", "1", "0", "0"]
    assert "missing_effect (1)" in page.inner_text("#rule")
    page.get_by_role("button", name="Violation").click()
    assert "missing_effect (0)" in page.inner_text("#rule")
    page.get_by_role("button", name="Clear filters").click()
    assert (len(operations(page)), page.input_value("#search")) == (4, "")


def test_reload_and_back_keep_the_controls_and_the_list_together(open_page, mixed):
    page = open_page(mixed)
    page.select_option("#rule", "missing_effect")
    page.locator("#search").press_sequentially("mail")
    page.reload()
    assert (operations(page), page.input_value("#search")) == (["mail"], "mail")
    page.go_back()
    assert (operations(page), page.input_value("#search")) == (["mail", "sync"], "")
    page.go_back()
    assert (len(operations(page)), page.input_value("#rule")) == (4, "")


def test_an_action_has_an_address(open_page, mixed):
    page = open_page(mixed)
    page.goto(f"{page.url}#action=lost")
    assert operations(page) == ["mail"]
    assert page.locator(".body").is_visible()


@pytest.fixture
def conversation():
    """One run: a payment that a person approved, and later one whose amount was changed."""

    def later(spans, seconds, **decided):
        for span in spans:
            span.attributes["evidence.time"] += seconds * 1_000_000
            span.attributes["evidence.run.id"] = "talk"
        spans[1].attributes.update({f"evidence.decision.{k}": v for k, v in decided.items()})
        return spans

    approved = later(chain("first", "pay"), 0, approver="manager:4")
    elsewhere = chain("other", "look", decision={"principal": "u:9"}, tool={"principal": "u:9"})
    return outcome_of(*approved, *later(tampered("second", "refund"), 60), *elsewhere)


def test_a_run_is_read_in_time_order(open_page, conversation):
    page = open_page(conversation)
    page.get_by_role("link", name="talk").click()
    assert operations(page) == ["pay", "refund"]
    moments = page.locator("#moments li").all_inner_texts()
    assert [moment.split()[1] for moment in moments] == ["prompt", "decision", "tool", "effect"] * 2
    assert "manager:4" in moments[1] and "arguments_mismatch" in moments[6]
    row = page.locator("summary").last.inner_text()
    assert "2026-09-21T14:14:20" in row and "user:17" in row


@pytest.mark.parametrize(
    ("words", "found"), [("u:9", ["look"]), ("cents", ["refund"]), ("manager:4", ["pay"])]
)
def test_search_finds_people_and_changed_arguments(open_page, conversation, words, found):
    page = open_page(conversation)
    page.fill("#search", words)
    assert operations(page) == found


def test_an_approved_payment_shows_who_why_and_when(open_page, conversation):
    page = open_page(conversation)
    page.fill("#search", "first")
    shown = " ".join(page.inner_text(".body").split())
    assert "approver manager:4 reason under_limit" in shown and "ran 2026-09-21T14:13:20" in shown


def test_a_handled_violation_is_set_apart(open_page):
    ack = Ack("ann", "refunded", "")
    page = open_page(outcome_of(*tampered("bad"), ack_of=lambda action: ack))
    assert counts(page) == ["1", "0", "0", "1", "0"]
    assert "ann: refunded" in page.inner_text(".body")


def test_nothing_is_cut_on_a_phone_or_dropped_without_a_word(open_page):
    name = "mcp__payments__transfer_funds_between_two_customer_accounts"
    writes = [chain("a", effect={"event.id": f"e{n}"})[-1] for n in range(12)]
    page = open_page(
        outcome_of(*unwitnessed("a", name), *writes), viewport={"width": 360, "height": 700}
    )
    is_cut = "nodes => nodes.some(node => node.scrollWidth > node.clientWidth)"
    assert not page.locator(".title b, .link > *").evaluate_all(is_cut)
    assert "6 more of its events" in page.inner_text(".body")


def test_paging_by_keyboard_keeps_the_focus_in_view(open_page):
    page = open_page(outcome_of(*(span for n in range(120) for span in chain(f"a{n}"))))
    page.locator("#next").press("Enter")
    assert page.inner_text("#position") == "51 to 100 of 120"
    box = page.locator(":focus").bounding_box()
    assert 0 <= box["y"] < page.viewport_size["height"]


@pytest.mark.parametrize("text", HOSTILE, ids=ascii)
def test_text_from_spans_stays_text(open_page, text):
    page = open_page(hostile_outcome(text))
    assert page.locator(".title b").all_text_contents() == [plain(text)] * 2
    assert page.locator(".problems li").all_text_contents() == [f"Damage: {plain(text)}"]
    assert page.evaluate("[window.broken, document.images.length]") == [None, 0]


def test_it_fits_a_phone(open_page, mixed):
    page = open_page(mixed, viewport={"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_without_scripts_it_still_names_what_failed(open_page, mixed):
    page = open_page(mixed, java_script_enabled=False)
    assert "violation: arguments_mismatch, 1 (transfer)" in page.inner_text("main")


def test_a_hundred_thousand_actions_can_be_paged_and_searched(open_page):
    bad, fine = outcome_of(*tampered("a"), *chain("b")).report.actions
    actions = [(fine if n % 10 else bad)._replace(action_id=digest(n)) for n in range(100_000)]
    page = open_page(Outcome(outcome_of().report._replace(actions=tuple(actions))))
    assert page.inner_text("#position") == "1 to 50 of 100,000"
    assert page.locator("*").count() < 10_000
    page.get_by_role("button", name="Violation").click()
    page.click("#next")
    assert page.inner_text("#position") == "51 to 100 of 10,000"
    page.get_by_role("button", name="All actions").click()
    page.fill("#search", digest(99_999))
    assert page.inner_text("#position") == "1 to 1 of 1"
