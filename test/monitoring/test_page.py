"""The status page in Chromium. Screenshots are saved in build/monitoring."""

from tools import Browser

from harness.endpoint import Endpoint, commit_offset
from harness.wait import wait_until

MARKUP = "<img src=x onerror=alert(1)>"


def get_plot_heights(browser, plot_id):
    """Returns the heights of the points of the plot `plot_id`, in SVG units."""
    return browser.evaluate(f"[...document.querySelector('#{plot_id} polyline').points].map(point => -point.y)")


def test_page_shows_a_recovery_and_its_snapshot(pipeline, cleanup):
    pipeline.catch_up()
    pipeline.insert_bulk()
    pipeline.slot.advance()
    browser = cleanup.enter_context(Browser())
    with pipeline.throttle_connection():
        endpoint = Endpoint(pipeline, "--on-gap", "recover")
        browser.open(f"http://{endpoint.address}/")
        wait_until("the remaining time", lambda: browser.get_text("snapshot-text").endswith(" left"))
        assert 0 < browser.evaluate("document.getElementById('snapshot-bar').value") < 1
        assert (browser.get_text("gaps"), browser.get_text("recoveries")) == ("1", "1")
        browser.save_screenshot("page-recovering.png")
    wait_until("the progress bar to be hidden", lambda: browser.evaluate("document.getElementById('snapshot').hidden"))


def test_page_shows_relaying_then_blocked_then_unreachable(pipeline, cleanup):
    commit_offset(pipeline.kafka, "billing", pipeline.topic(), 0)
    endpoint = Endpoint(pipeline, "--group", "billing")
    browser = cleanup.enter_context(Browser())
    browser.open(f"http://{endpoint.address}/")
    wait_until("the page to show the state Relaying", lambda: browser.get_text("state") == "Relaying")

    def insert_and_check_plot():
        pipeline.insert(50)
        return len(set(get_plot_heights(browser, "rate-plot"))) >= 5 and "unknown" not in browser.get_text("groups")

    wait_until("the rate to be plotted", insert_and_check_plot)
    event_count = pipeline.database.value("SELECT count(*) FROM outbox")
    wait_until("the event count", lambda: browser.get_text("events") == f"{event_count:,}")
    assert browser.get_text("topics").split() == [pipeline.topic(), f"{event_count:,}"]
    assert (browser.get_text("remedy"), browser.get_text("dead-letters"), browser.get_text("headroom")) == (
        "",
        "0",
        "no limit",
    )
    assert pipeline.slot.name in browser.get_text("about")
    browser.save_screenshot("page-healthy.png")

    pipeline.insert(aggregate_type=f"'{MARKUP}'", payload="""'"secret"'""")
    pipeline.insert(20)
    wait_until("the page to show the block", lambda: browser.get_text("state") == "Blocked")
    assert browser.get_text("cause") == "cause: event"
    assert MARKUP in browser.get_text("message")
    assert browser.evaluate("document.images.length") == 0
    assert browser.get_text("remedy").endswith(f"walrelay dead-letters park {event_count + 1}")
    assert "secret" not in browser.evaluate("document.body.innerText")
    wait_until(
        "the lag to rise",
        lambda: (last_heights := get_plot_heights(browser, "lag-plot")[-5:]) == sorted(set(last_heights)),
    )
    browser.save_screenshot("page-blocked.png")

    fetched_urls = browser.evaluate("performance.getEntriesByType('resource').map(entry => entry.name)")
    assert set(fetched_urls) == {f"http://{endpoint.address}/status", f"http://{endpoint.address}/history"}
    assert browser.get_console_messages() == []
    endpoint.relay.stop()
    wait_until("the page to show the state Unreachable", lambda: browser.get_text("state") == "Unreachable")
