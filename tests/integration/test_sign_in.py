"""Sessions, identities and the way to a provider and back. tests/interop has a browser's part."""

import json
import uuid
from urllib.parse import urlencode

import pytest

import ripresa
from ripresa.v1 import sign_in_service_pb2 as pb
from ripresa.v1.admin_service_pb2 import GetCallerRequest
from tests.support.mock import Answer
from tests.support.shell import Shell
from tests.support.site import Visitor, hidden_fields, rows_of, words_of
from tests.support.waiting import until


@pytest.fixture
def admin(site, api):
    with ripresa.Client(site.rig.engines[0].address, api.token) as client:
        yield client


@pytest.fixture
def subject():
    return f"-{uuid.uuid4().hex}|x"


def onward(response):
    return response.headers["refresh"].removeprefix("0; url=")


def come_back(visitor, query):
    return visitor.get(onward(visitor.get(f"/sign-in/return?{urlencode(query)}")))


def sign_in(site, provider, subject, back="/runs", **claims):
    """A new visitor, and the page at which they arrive."""
    visitor = Visitor(site.url)
    url = onward(visitor.post("/sign-in/provider", back=back))
    return visitor, come_back(visitor, provider.authorise(url, subject, **claims))


def is_signed_in(visitor):
    return visitor.get("/runs").status == 200


def reason(client, request):
    with pytest.raises(ripresa.Error) as refusal:
        client.call(request)
    return refusal.value.reason


def test_nobody_signs_in_until_an_admin_has_linked_them(site, provider, api, admin, subject):
    visitor, page = sign_in(site, provider, subject, email="<b>@example.com")
    assert page.status == 403
    assert f"Issuer {provider.issuer} Subject {subject}" in words_of(page.text)
    assert "&lt;b&gt;@example.com" in page.text
    assert not is_signed_in(visitor)
    assert [member.name for member in api.manage("ListMembers").members] == ["ada"]

    assert admin.link_identity("ada", subject).issuer == provider.issuer
    visitor, page = sign_in(site, provider, subject, back="/runs?state=failed")
    assert page.headers["location"] == "/runs?state=failed"
    assert "ada Sign out" in words_of(visitor.follow(page).text)
    assert sign_in(site, provider, subject, back="//elsewhere")[1].headers["location"] == "/"
    assert sign_in(site, provider, subject.upper())[1].status == 403
    entry = api.manage("ListAuditEntries").entries[0]
    assert (entry.actor, entry.action, entry.subject) == ("ada", "LinkIdentity", "ada")
    assert json.loads(entry.detail_json)["subject"] == subject


def test_the_same_subject_of_another_issuer_is_someone_else(site, provider, admin, subject):
    admin.link_identity("ada", subject, issuer="https://login.example.com")
    assert "not linked" in sign_in(site, provider, subject)[1].text


def test_a_code_works_once_and_only_in_the_browser_that_asked(site, provider, admin, subject):
    admin.link_identity("ada", subject)
    visitor, other = Visitor(site.url), Visitor(site.url)
    query = provider.authorise(onward(visitor.post("/sign-in/provider")), subject)
    theirs = provider.authorise(onward(other.post("/sign-in/provider")), subject)
    for who, changed in [(Visitor(site.url), query), (other, query), (other, {"code": "c"})]:
        answer = who.get(f"/sign-in/return?{urlencode(changed)}")
        answer = who.get(onward(answer)) if answer.status == 200 else answer
        assert "not begun in this browser" in answer.text
    copy = Visitor(site.url)
    copy.cookies.load(visitor.cookies.output(attrs=[], header=""))
    assert come_back(visitor, query).status == 303
    assert "invalid_grant" in come_back(copy, query).text
    stolen = provider.authorise(onward(visitor.post("/sign-in/provider")), subject)
    assert "invalid_grant" in come_back(other, theirs | {"code": stolen["code"]}).text
    assert [is_signed_in(each) for each in (visitor, other, copy)] == [True, False, False]


def test_a_provider_that_says_no_or_is_away_loses_nobody_their_place(site, provider, subject):
    visitor = Visitor(site.url)
    state = provider.authorise(onward(visitor.post("/sign-in/provider", back="/flows")), subject)
    page = come_back(visitor, {"state": state["state"], "error": "access_denied"})
    assert "access_denied" in page.text
    assert hidden_fields(page)["back"] == "/flows"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(provider.instead, "token", Answer(502))
        _, page = sign_in(site, provider, subject, back="/flows")
    assert (page.status, hidden_fields(page)["back"]) == (503, "/flows")
    assert "cannot be used just now" in page.text


def test_a_person_in_two_organisations_chooses_one(site, provider, admin, organisation, subject):
    admin.link_identity("ada", subject)
    token = site.rig.token("grace", organisation=f"{organisation}-2")
    with ripresa.Client(admin.address, token) as other:
        other.link_identity("grace", subject)
        assert [each.member for each in other.identities()] == ["grace"]

    def choose(name):
        visitor, page = sign_in(site, provider, subject)
        assert f"{organisation} as ada {organisation}-2 as grace" in words_of(page.text)
        assert not is_signed_in(visitor)
        fields = hidden_fields(page) | {"organisation": name}
        return visitor, visitor.post("/sign-in/organisation", **fields), fields

    visitor, page, fields = choose(f"{organisation}-2")
    assert "grace Sign out" in words_of(visitor.follow(page).text)
    assert Visitor(site.url).post("/sign-in/organisation", **fields).status == 403
    assert choose("acme")[1].status == 403


def test_sessions_end_with_their_link_or_their_member(site, provider, api, admin, subject):
    visitors = {}
    for name in ("unlinked", "deleted", "kept"):
        api.manage("SaveMember", member={"name": name, "roles": ["ROLE_VIEWER"]})
        admin.link_identity(name, subject + name)
        visitors[name] = sign_in(site, provider, subject + name)[0]
    assert all(map(is_signed_in, visitors.values()))
    admin.unlink_identity("unlinked", f"{subject}unlinked")
    api.manage("DeleteMember", name="deleted")
    assert [each.member for each in admin.identities()] == ["kept"]
    # Putting things back revives no session.
    api.manage("SaveMember", member={"name": "deleted", "roles": ["ROLE_VIEWER"]})
    for name in ("unlinked", "deleted"):
        admin.link_identity(name, subject + name)
    until(lambda: [name for name in visitors if is_signed_in(visitors[name])] == ["kept"])
    api.manage("SaveMember", member={"name": "kept"})
    assert "has no role" in sign_in(site, provider, f"{subject}kept")[1].text


def test_signing_out_ends_a_copied_cookie_and_nothing_else(site, provider, api, admin, subject):
    admin.link_identity("ada", subject)
    elsewhere, copies = Visitor(site.url, api.token), []
    for visitor in (Visitor(site.url, api.token), sign_in(site, provider, subject)[0]):
        copies.append(copy := Visitor(site.url))
        copy.cookies["ripresa_session"] = visitor.cookies["ripresa_session"].value
        assert is_signed_in(copy)
        visitor.post("/sign-out")
    until(lambda: not any(map(is_signed_in, copies)))
    assert is_signed_in(elsewhere)


def test_a_session_has_no_more_than_its_token(api, admin):
    made = api.manage("CreateToken", member="ada", lifetime="1h", may_act_for=True)
    with ripresa.Client(admin.address, made.secret) as backend:
        session = backend.call(pb.CreateSessionRequest()).session
    assert session.expire_time == made.token.expire_time
    for token, act_for, request, why in [
        (session.secret, None, pb.CreateSessionRequest(), "sign_in_refused"),
        (made.secret, "ada", pb.CreateSessionRequest(), "sign_in_refused"),
        (session.secret, "ada", GetCallerRequest(), "permission_denied"),
    ]:
        with ripresa.Client(admin.address, token, act_for=act_for) as client:
            assert reason(client, request) == why


def test_a_session_expires(site, api):
    visitor = Visitor(site.url, api.manage("CreateToken", member="ada", lifetime="2s").secret)
    until(lambda: not is_signed_in(visitor))


def test_identities_are_listed_by_member_and_mistakes_are_named(api, admin):
    api.manage("SaveMember", member={"name": "ada.b", "roles": ["ROLE_VIEWER"]})
    links = [("ada.b", "1"), ("ada", "2"), ("ada", "3"), ("ada", "3")]
    for link in links:
        admin.link_identity(*link)
    listed = admin.each(pb.ListIdentitiesRequest(page_size=1))
    assert [each.subject for each in listed] == ["2", "3", "1"]
    assert [each.subject for each in admin.identities("ada.b")] == ["1"]
    for kind, identity, why in [
        (pb.LinkIdentityRequest, {"member": "ada", "subject": "1"}, "identity_in_use"),
        (pb.LinkIdentityRequest, {"member": "nobody", "subject": "4"}, "member_not_found"),
        (pb.LinkIdentityRequest, {"member": "ada"}, "field_missing"),
        (pb.LinkIdentityRequest, {"member": "ada", "subject": "\0"}, "field_invalid"),
        (pb.LinkIdentityRequest, {"member": "ada", "subject": "4", "issuer": "x"}, "field_invalid"),
        (pb.UnlinkIdentityRequest, {"member": "ada", "subject": "1"}, "identity_not_linked"),
    ]:
        assert reason(admin, kind(identity=identity)) == why


def test_the_command_line_and_the_console_link_and_unlink(api, admin, visitor, subject, tmp_path):
    command = Shell(tmp_path, address=admin.address, token=api.token)
    assert "now signs in as ada" in command("admin", "link-identity", "ada", subject)
    assert rows_of(visitor.get("/admin/identities"))[0][:2] == ["ada", subject]
    api.manage("SaveMember", member={"name": "bob", "roles": ["ROLE_VIEWER"]})
    form = {"member": "bob", "subject": subject}
    assert "signs in as ada; unlink" in visitor.submit("/admin/identities/new", **form).text
    command("admin", "unlink-identity", "ada", subject)
    assert visitor.submit("/admin/identities/new", **form).status == 303
    assert command("admin", "identities").split()[3::2] == ["bob", subject]


def test_an_engine_with_no_provider_says_so_to_anyone(shared):
    with ripresa.Client(shared.engines[0].address, "no token") as anyone:
        assert anyone.call(pb.GetProviderRequest()).issuer == ""
        assert reason(anyone, pb.BeginSignInRequest()) == "no_provider"
        assert reason(anyone, pb.FinishSignInRequest()) == "field_missing"
        choice = pb.ChooseOrganisationRequest(organisation="acme")
        assert reason(anyone, choice) == "sign_in_refused"
