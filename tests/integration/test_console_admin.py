"""The pages for admins."""

import html
import re

import pytest

from tests.support.site import Visitor, hidden_fields, link_to, rows_of, words_of
from tests.support.waiting import until

SECRET = "Bearer s3cret-value"


def send(visitor, path, **fields):
    """Opens a form, and sends it."""
    return visitor.post(path, **hidden_fields(visitor.get(path)) | fields)


def names(visitor, kind):
    return [row[0] for row in rows_of(visitor.get(f"/admin/{kind}"))]


def connection(api):
    [only] = api.manage("ListConnections").connections
    return only


def test_a_member_is_created_changed_and_deleted_after_a_question(api, visitor):
    saved = send(visitor, "/admin/members/new", name=" b+1@x ", locale="it", **{"roles-4": "on"})
    assert "Saved: b+1@x" in visitor.follow(saved).text
    listed = visitor.get("/admin/members")
    assert "Saved" not in listed.text
    assert rows_of(listed)[1][:4] == ["b+1@x", "approver", "", "Italiano"]

    edit, remove = re.findall(r'href="([^"]*\?id=b[^"]*)"', listed.text)
    assert 'name="roles-4" value="approver" checked' in visitor.get(edit).text
    send(visitor, edit, locale="de", email="b@example.com", **{"roles-1": "on"})
    assert rows_of(visitor.get("/admin/members"))[1][1:4] == ["starter", "b@example.com", "Deutsch"]

    assert "cannot be undone" in visitor.get(remove).text
    assert names(visitor, "members") == ["ada", "b+1@x"]
    assert "Deleted: b+1@x" in visitor.follow(send(visitor, remove)).text
    assert "Nothing was changed" in visitor.follow(visitor.submit(remove)).text
    assert names(visitor, "members") == ["ada"]


def test_a_form_replaces_nothing_that_its_reader_has_not_seen(api, visitor):
    def bob():
        return api.manage("GetMember", name="bob").member

    api.manage("SaveMember", member={"name": "bob", "roles": ["ROLE_APPROVER"]})
    typed = {"locale": "fr", "email": "mine@example.com", "roles-0": "on"}
    taken = send(visitor, "/admin/members/new", name="bob", **typed)
    assert "This name is taken" in taken.text

    opened = hidden_fields(visitor.get(path := "/admin/members/edit?id=bob"))
    api.manage("SaveMember", member={"name": "bob", "roles": ["ROLE_OPERATOR"]})
    stale = visitor.post(path, **opened, **typed)
    assert "has changed since" in stale.text
    assert (rows_of(stale)[0][1], bob().email) == ("operator", "")
    assert visitor.post(path, **hidden_fields(stale), **typed).status == 303
    assert bob().email == "mine@example.com"

    api.manage("DeleteMember", name="bob")
    gone = visitor.post(path, **opened, **typed)
    assert ("has been deleted" in gone.text, names(visitor, "members")) == (True, ["ada"])
    assert all('value="mine@example.com"' in page.text for page in (taken, stale, gone))


def test_nothing_is_deleted_that_has_changed_since_the_question(api, visitor):
    api.manage("SaveGroup", group={"name": "finance"})
    opened = hidden_fields(visitor.get(path := "/admin/groups/remove?id=finance"))
    api.manage("SaveGroup", group={"name": "finance", "members": ["ada"]})
    # As when the form comes back after its session has ended.
    opened = hidden_fields(visitor.post(path, **opened, unsent="yes"))
    stale = visitor.post(path, **opened)
    assert names(visitor, "groups") == ["finance"]
    assert ("has changed since" in stale.text, rows_of(stale)[0][2]) == (True, "ada")
    visitor.post(path, **hidden_fields(stale))
    assert names(visitor, "groups") == []


def test_the_last_admin_is_told_why_she_stays(visitor):
    refused = send(visitor, "/admin/members/remove?id=ada")
    assert (refused.status, names(visitor, "members")) == (409, ["ada"])
    assert "admin" in re.search('role="alert">(.*)</p>', refused.text)[1]


def test_a_form_outlives_its_session(site, api, visitor):
    fields = hidden_fields(visitor.get(path := "/admin/connections/new"))
    visitor.cookies.clear()
    asked = visitor.post(path, **fields, name="crm", origin="https://crm.example.com")
    assert visitor.post("/sign-in", **hidden_fields(asked), token=api.token).status == 307
    back = visitor.post(path, **hidden_fields(asked))
    assert 'value="https://crm.example.com"' in back.text
    assert names(visitor, "connections") == []


def test_a_group_takes_a_pasted_list_and_keeps_one_with_a_stranger(api, visitor):
    api.manage("SaveMember", member={"name": "bob", "roles": ["ROLE_APPROVER"]})
    refused = send(visitor, "/admin/groups/new", name="finance", members="ada\r\nzed")
    assert (refused.status, "ada\r\nzed</textarea>" in refused.text) == (400, True)
    send(visitor, "/admin/groups/new", name="finance", members="bob, ada\r\nbob")
    assert rows_of(visitor.get("/admin/groups"))[0][:3] == ["finance", "2", "ada, bob"]
    send(visitor, "/admin/groups/remove?id=finance")
    assert names(visitor, "groups") == []


def test_a_token_is_shown_once_and_can_be_replaced_and_revoked(site, api, visitor):
    def secret_in(page):
        return re.search("<code>(.+?)</code>", page.text)[1]

    made = send(visitor, "/admin/tokens/new", member="ada", description="<b>CI", lifetime="1h")
    old = secret_in(made)
    assert (made.headers["cache-control"], old in str(made.headers)) == ("no-store", False)
    Visitor(site.url, old)

    edit = re.search(r'href="(/admin/tokens/edit[^"]*)"', visitor.get("/admin/tokens").text)[1]
    assert all(f'value="{same}"' in visitor.get(edit).text for same in ("&lt;b&gt;CI", "1h"))
    again = send(visitor, edit, member="ada", lifetime="never", may_decide_for="yes")
    revoked = visitor.follow(send(visitor, link_to(again, "Revoke the old token")))
    assert [row[1] for row in rows_of(revoked)] == ["Active", "Revoked", "Active"]
    newest = api.manage("ListTokens").tokens[0]
    assert (newest.may_decide_for, newest.HasField("expire_time")) == (True, False)

    pages = (revoked, visitor.get(edit), visitor.get("/admin/audit"))
    seen = "".join(page.text for page in pages)
    assert not any(secret in seen for secret in (old, secret_in(again)))


def test_a_connection_s_secrets_are_never_shown_and_never_dropped_unasked(api, visitor):
    secrets = {
        "origin": "https://crm.example.com/hidden-path",
        "credentials": f"X-Key: {SECRET}\r\n\r\n",
        "oauth2_token_url": "https://crm.example.com/token",
        "oauth2_client_id": "us",
        "oauth2_client_secret": "s3cret-client",
    }
    assert send(visitor, "/admin/connections/new", name="crm", **secrets).status == 303
    for path in ("/admin/audit", "/admin/connections", edit := "/admin/connections/edit?id=crm"):
        assert not re.search("s3cret|hidden-path", visitor.get(path).text)

    bare = {"origin": "https://crm.example.com", "rate": "5/s"}
    assert "These would be lost: OAuth2, URL, x-key." in send(visitor, edit, **bare).text
    cut_off = secrets | {"origin": "https://crm.example.com/?"}
    assert "These would be lost: URL." in send(visitor, edit, **cut_off).text
    assert send(visitor, edit, **secrets, concurrency="3").status == 303
    assert (connection(api).concurrency, connection(api).credential_names) == (3, ["x-key"])
    send(visitor, edit, **bare, may_drop="yes")
    assert (connection(api).rate, connection(api).uses_oauth2) == ("5/s", False)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"credentials": f"a: {SECRET}\n{SECRET}"}, "Line 2 needs a name"),
        ({"credentials": f"a: {SECRET}\nA: {SECRET}"}, "Line 2 needs a name"),
        ({"concurrency": "9" * 12}, "whole number"),
        ({"rate": "fast"}, "fast"),
        ({"origin": ""}, "must be filled in"),
    ],
)
def test_a_refused_connection_says_why_and_keeps_what_was_typed(visitor, fields, said):
    typed = {"name": "crm", "origin": "https://crm.example.com"} | fields
    refused = send(visitor, "/admin/connections/new", **typed)
    alert = words_of(re.search('(?s)role="alert">.*?</div>', refused.text)[0])
    assert (refused.status, said in alert, "s3cret" in alert) == (400, True, False)
    assert all(value in html.unescape(refused.text) for value in typed.values())


def test_a_webhook_keeps_its_url_through_a_rotation_and_lists_what_it_refused(visitor):
    def status(secret):
        return visitor.post(path, {"authorization": f"Bearer {secret}"}).status

    send(visitor, "/admin/webhooks/new", name="shop", scheme="token", secret="first-secret")
    path = re.search(r"/hooks/[^<]+", visitor.get("/admin/webhooks").text)[0]
    both = {"secret": "first-secret", "second_secret": "other-secret"}
    rotated = visitor.follow(send(visitor, "/admin/webhooks/edit?id=shop", scheme="token", **both))
    assert (rows_of(rotated)[0][2], "-secret" in rotated.text) == ("2", False)
    assert (status("other-secret") < 300, status("wrong-secret")) == (True, 401)

    def outcomes(query):
        return [row[1] for row in rows_of(visitor.get(f"/admin/deliveries?{query}"))]

    until(lambda: sorted(outcomes("webhook=shop")) == ["Unmatched", "Unverified"])
    assert (outcomes("outcome=unverified"), outcomes("webhook=other")) == (["Unverified"], [])


def test_lists_are_paged_and_the_audit_log_is_filtered(api, visitor):
    for number in range(51):
        api.manage("SaveMember", member={"name": f"m{number:02}", "roles": ["ROLE_VIEWER"]})
    api.manage("DeleteMember", name="m07")
    second = visitor.get(link_to(visitor.get("/admin/members"), "Next page"))
    assert [row[0] for row in rows_of(second)] == ["m50"]

    def actions(query):
        return [row[0] for row in rows_of(visitor.get(f"/admin/audit?{query}"))]

    assert actions("subject=m07&actor=ada&since=2020-01-01") == ["DeleteMember", "SaveMember"]
    assert actions("action=DeleteMember") == ["DeleteMember"]
    assert actions("actor=bob") == actions("until=2020-01-01") == actions("since=2999-01-01") == []


@pytest.mark.parametrize(
    ("role", "first"), [("author", "connections"), ("operator", "deliveries"), ("viewer", None)]
)
def test_other_roles_see_only_what_they_may_list(site, api, organisation, role, first):
    api.manage("SaveConnection", name="crm", origin="pull://")
    other = Visitor(site.url, site.rig.token("bob", [role], organisation))
    assert ('href="/admin"' in other.get("/").text) == bool(first)
    if first:
        page = other.follow(other.get("/admin"))
        assert f'href="/admin/{first}" aria-current' in page.text
        assert not re.search("/new|/edit|/remove|/admin/members", page.text)
    for path in ("/admin/members", "/admin/tokens/new", "/admin/audit.csv"):
        assert other.get(path).status == 403
    assert other.submit("/admin/connections/remove?id=crm").status == 403
    assert connection(api).name == "crm"
