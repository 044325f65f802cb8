"""Finding a run in the console, and reading a flow's versions."""

import html
import re
from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.flows import chain, log, post, trigger
from tests.support.site import link_to, rows_of, words_of


@pytest.fixture
def invoice(api):
    for name in ("billing", "shipping"):
        api.save(chain(name, start=trigger(key="{{ input }}")))
    api.run("shipping", "other")
    return api.run("billing", "INV-7", labels={"region": "north"})


def found(response):
    return [row[0] for row in rows_of(response)]


def test_a_run_is_found_by_its_key_or_its_id(visitor, invoice):
    assert found(visitor.get("/runs?key=+INV-7")) == ["billing INV-7"]
    assert visitor.get(f"/runs?key={invoice.id}").headers["location"] == f"/runs/{invoice.id}"
    nothing = visitor.get("/runs?key=INV-8")
    assert ("Nothing matches" in nothing.text, link_to(nothing, "Clear the filters")) == (
        True,
        "/runs",
    )


def test_a_flow_is_offered_and_found_whatever_its_capitals(visitor, invoice):
    assert '<option value="billing">' in visitor.get("/runs").text
    assert found(visitor.follow(visitor.get("/runs?flow=Billing"))) == ["billing INV-7"]


@pytest.mark.parametrize("half", ["region", "North"])
def test_half_a_label_keeps_the_filters_and_offers_the_whole(visitor, invoice, half):
    page = visitor.get(f"/runs?label={half}&flow=billing")
    assert (f'value="{half}"' in page.text, 'value="billing"' in page.text) == (True, True)
    assert found(visitor.get(link_to(page, "region=north"))) == ["billing INV-7"]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_a_date_is_a_day_in_the_reader_s_zone(visitor, invoice, zone):
    # At any hour, one of these two zones has another date than UTC.
    day = invoice.start_time.ToDatetime(UTC).astimezone(ZoneInfo(zone)).date()
    for date, runs in ((day, ["billing INV-7"]), (day + timedelta(1), [])):
        assert found(visitor.get(f"/runs?key=INV-7&since={date}&until={date}&zone={zone}")) == runs


@pytest.mark.parametrize("zone", ["", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_the_last_date_that_can_be_picked_leaves_nothing_out(visitor, invoice, zone):
    assert found(visitor.get(f"/runs?key=INV-7&until=9999-12-31&zone={zone}")) == ["billing INV-7"]


def test_a_list_counts_its_runs_and_leads_back_to_its_first_page(api, visitor):
    for _ in range(52):
        api.run(chain())
    first = visitor.get("/runs?states=succeeded")
    second = visitor.get(link_to(first, "Next page"))
    assert "1 to 50, and more follow" in first.text
    assert "51 to 52 of 52" in second.text
    assert link_to(second, "First page") == "/runs?states=succeeded"


def test_two_versions_show_their_settings_their_source_and_what_differs(api, visitor):
    api.save(chain("pay", same=log(), send=post("https://old.example/"), gone=log()))
    api.save(chain("pay", same=log(), send=post("https://new.example/<b>")))
    page = visitor.get("/flows/pay")
    assert "url: https://old.example/" in words_of(visitor.get("/flows/pay?version=1").text)
    assert "url: https://new.example/<b>" in words_of(page.text)
    assert "name: pay nodes: - id: start" in words_of(visitor.get(link_to(page, "Source")).text)

    text = visitor.get(link_to(page, "v1 → v2")).text
    assert re.findall("<h3>(.*)</h3>", text) == ["send", "Flow", "gone"]
    changed = [html.unescape(line) for _, line in re.findall("<(ins|del)>(.*?)<", text)]
    assert changed[:2] == ["-   url: https://old.example/", "+   url: https://new.example/<b>"]
