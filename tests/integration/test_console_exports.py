"""History and the audit log as CSV."""

import csv
import http.client
import io
import json

import pytest

from tests.support.flows import ask, chain
from tests.support.site import link_to


def records(response, separator=","):
    assert response.text.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(response.text[1:], newline=""), delimiter=separator))


def test_history_has_a_row_for_each_vote_under_the_page_s_filters(site, organisation, api, visitor):
    bob = site.rig.client(member="bob", organisation=organisation)
    voted = api.run(chain(q=ask("=1+1", quorum=2)))
    api.decide(voted, comment='Sì,\n"fine"')
    bob.decide(voted, comment="@all")
    api.run(chain(q=ask("Open")))

    def exported(query, *columns):
        file = visitor.get(link_to(visitor.get(f"/history?{query}"), "Export as CSV"))
        assert file.headers["content-disposition"].startswith("attachment")
        return [tuple(row[column] for column in columns) for row in records(file)]

    assert exported("", "title", "outcome", "member", "decision", "comment") == [
        ("Open", "pending", "", "", ""),
        ("'=1+1", "approved", "ada", "approve", 'Sì,\n"fine"'),
        ("'=1+1", "approved", "bob", "approve", "'@all"),
    ]
    assert exported("member=bob", "member") == [("bob",)]
    assert exported("outcomes=pending", "title", "settle_time_utc") == [("Open", "")]
    assert exported("until=2020-01-01", "title") == []
    assert len(records(visitor.get("/history.csv", **{"accept-language": "it"}), ";")[0]) > 1
    assert visitor.get("/history.csv?since=never").status == 400


def test_the_audit_log_is_exported_whole_from_any_of_its_pages(site, api, visitor, organisation):
    api.manage("SaveConnection", name=organisation, origin="pull://")
    site.rig.multiply("audit", 449, f"subject = '{organisation}'", subject="'s' || n")
    second = visitor.get(link_to(visitor.get("/admin/audit?action=SaveConnection"), "Next page"))
    subjects = [row["subject"] for row in records(visitor.get(link_to(second, "Export as CSV")))]
    assert len(subjects) == len(set(subjects)) == 450


def test_an_audit_log_of_large_groups_is_exported(site, api, visitor, organisation):
    api.manage("SaveGroup", group={"name": (name := f"all-{organisation}")})
    members = [f"firstname.lastname{n}@subsidiary.example.com" for n in range(1_000)]
    detail = json.dumps({"name": name, "members": members})
    site.rig.multiply("audit", 200, f"subject = '{name}'", detail=f"'{detail}'")
    rows = records(visitor.get("/admin/audit.csv?action=SaveGroup"))
    assert (len(rows), rows[0]["detail_json"]) == (201, detail)
    assert "Shortened" in visitor.get("/admin/audit").text


def test_an_export_that_breaks_off_fails_and_says_so(site, api, visitor, organisation):
    api.manage("SaveConnection", name=organisation, origin="pull://")
    # The engine cannot read a time in the year 10000, so it fails at the page that holds one.
    site.rig.multiply("audit", 1, f"subject = '{organisation}'", at="'10000-01-02'", subject="'x'")
    site.rig.multiply("audit", 250, f"subject = '{organisation}'", subject="'s' || n")
    with pytest.raises(http.client.IncompleteRead) as broken:
        visitor.get("/admin/audit.csv")
    lines = broken.value.partial.decode().splitlines()
    assert (len(lines), lines[-1].startswith('"INCOMPLETE')) == (202, True)
