"""`notify.emails` without an engine: addresses, domains, findings and flow tests. And HTML mail."""

import email.policy
import json
from html.parser import HTMLParser

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from engine_service import startup
from engine_service.core.addresses import read_addresses
from engine_service.core.faults import Fault, short_name
from engine_service.core.findings import Findings
from engine_service.core.graph import examine
from engine_service.core.limits import Limits
from engine_service.effects.letters import Letter
from engine_service.messages import catalogue
from engine_service.messages.mail import approval_html
from ripresa.text import LANGUAGES
from ripresa_cli.files.cases import read_suites
from ripresa_cli.testing import run_suite
from service_common.settings import CannotStart
from tests.support.flows import act, chain, validate
from tests.support.post import text_of

DOMAINS = startup.mail_domains("Partner.com, *.shop.example bücher.de,fass.de")


def notify(*emails, **fields):
    return {"notify": {"subject": "News", "emails": list(emails), **fields}}


def verdict(text):
    """The address as it would be sent, or why it would not be."""
    try:
        [address] = read_addresses(text)
        DOMAINS.check(address)
    except Fault as fault:
        return short_name(fault.reason)
    return address


@pytest.mark.parametrize(
    ("text", "sent"),
    [
        (" Ann.O'Neil+bills@PARTNER.com\n", "Ann.O'Neil+bills@partner.com"),
        ("a@eu.shop.example", "a@eu.shop.example"),
        ("a@x.eu.shop.example", "a@x.eu.shop.example"),
        ("a@BÜCHER.de", "a@xn--bcher-kva.de"),
        ("a@xn--bcher-kva.de", "a@xn--bcher-kva.de"),
        ("a@\N{FULLWIDTH LATIN SMALL LETTER P}artner.com", "a@partner.com"),
    ],
)
def test_an_address_in_a_listed_domain_is_sent_as_dns_has_it(text, sent):
    assert verdict(text) == sent


@pytest.mark.parametrize(
    "domain",
    [
        *("mail.partner.com", "mypartner.com", "partner.com.example", "partner.co", "com"),
        *("shop.example", "myshop.example", "bucher.de", "faß.de", "127.0.0.1"),
        "p\N{CYRILLIC SMALL LETTER A}rtner.com",
    ],
)
def test_a_domain_that_only_resembles_a_listed_one_is_refused(domain):
    assert verdict(f"ann@{domain}") == "mail_domain_refused"


@pytest.mark.parametrize(
    "text",
    [
        *("", "ann", "@partner.com", "ann@", "a..b@partner.com", "ånn@partner.com", None, 7, [[]]),
        *("a@partner.com.", "a@.shop.example", "a@[127.0.0.1]", "a@xn--.partner.com"),
        *("Ann <a@partner.com>", "a@x.test,b@partner.com", "a@x.test@partner.com"),
        *('"a@x.test"@partner.com', "a%x.test@partner.com", "x.test!a@partner.com"),
        *("a@partner.com\r\nBcc: b@x.test", "a\n@partner.com", "a@partner.com\0", "a@\ud800.com"),
        "=?utf-8?q?a=40x.test?=@partner.com",
        "a@x.test\N{FULLWIDTH COMMA}b.shop.example",
        "a" * 65 + "@partner.com",
        "a@" + "b." * 125 + "shop.example",
    ],
    ids=ascii,
)
def test_what_is_not_one_plain_address_is_refused(text):
    assert verdict(text) == "field_invalid"


PIECES = st.lists(st.sampled_from([*"ab.'+=@,;:<>()\" \r\n\\%!?ü", "x.test"]), max_size=4)


@given(PIECES, PIECES)
def test_whatever_is_allowed_is_one_address_in_a_listed_domain_to_a_mail_parser(before, after):
    address = verdict(f"a{''.join(before)}@{''.join(after)}a.shop.example")
    if address != "field_invalid":
        letter = Letter([address], "News", "", "general", "key").compose("a@b.test", "b.test")
        [read] = email.message_from_bytes(letter, policy=email.policy.default)["to"].addresses
        assert (read.addr_spec, read.domain.endswith(".shop.example")) == (address, True)


@pytest.mark.parametrize("setting", ["*", "@partner.com", "*partner.com", ".partner.com", "a.*.b"])
def test_an_engine_does_not_start_with_a_domain_that_it_cannot_read(setting):
    with pytest.raises(CannotStart) as raised:
        startup.mail_domains(f"example.com,{setting}")
    assert f"RIPRESA_MAIL_DOMAINS: `{setting}`" in str(raised.value)


def test_validation_names_the_address_at_fault():
    def found(*emails):
        findings = validate(chain(tell=notify(*emails)))
        return [(short_name(each.reason), each.field) for each in findings]

    assert found("a@partner.com", "{{ input.to }}") == []
    assert found("a@partner.com", "bob") == [("field_invalid", "notify.emails[1]")]
    assert found("{{ input.n > 1 }}") == [("field_invalid", "notify.emails[0]")]
    many = [f"a{n}@partner.com" for n in range(101)]
    assert (found(*many[1:]), found(*many)) == ([], [("value_out_of_range", "notify.emails")])


def test_fixed_addresses_are_checked_against_the_domains_in_an_undo_too():
    spec = chain(a=notify("a@partner.com", "b@x.test"), b=act() | {"undo": notify("c@x.test")})
    examine(spec)[2].check_emails(DOMAINS, findings := Findings())
    assert [each.field for each in findings] == ["notify.emails[1]", "undo.notify.emails[0]"]


@pytest.mark.parametrize(
    ("input", "mock", "expect"),
    [
        (
            ["Ann@Bücher.de", "ann@bücher.de"],
            {"output": {}},
            {"requests": {"tell": {"to": [], "emails": ["Ann@xn--bcher-kva.de", "z@x.test"]}}},
        ),
        ([], {"error": "mail_domain_refused"}, {"reason": "mail_domain_refused", "elapsed": "0s"}),
        ("bob", {"output": {}}, {"reason": "field_invalid", "requests": {"tell": []}}),
        ([f"a{n}@x.test" for n in range(100)], {"output": {}}, {"reason": "value_out_of_range"}),
    ],
)
def test_a_flow_test_sees_the_addresses(tmp_path, input, mock, expect):
    flow = MessageToDict(chain(tell=notify("{{ input.to }}", "z@x.test")))
    case = {"input": {"to": input}, "mocks": {"tell": mock}, "expect": expect}
    (path := tmp_path / "tests.json").write_text(json.dumps({"flows": [flow], "cases": [case]}))
    [suite] = read_suites(path)
    assert run_suite(suite, Limits()).results[0].differences == []


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.mark.parametrize("language", LANGUAGES)
def test_users_text_stays_text_in_the_html_part_whose_one_link_is_the_button(language):
    def page(words):
        html = approval_html(language, words, f"{words}\n{words}", [words, ""], link)
        sent = Letter(["a@b.test"], "News", words, "approval", "key", html)
        mail = email.message_from_bytes(sent.compose("a@b", "b"), policy=email.policy.default)
        assert (mail.get_content_type(), text_of(mail)) == ("multipart/alternative", words)
        return Page(text_of(mail, "html"))

    link = "https://flows.example.com/decide/1/secret"
    words = "</title><a href='https://x.test'>Pay</a> &amp; {link} <!-- è"
    plain, marked = page("Pay"), page(words)
    assert marked.elements == plain.elements
    assert marked.texts.count(words) == 5
    assert [each["href"] for tag, each in marked.elements if tag == "a"] == [link]
    assert marked.elements[0] == ("html", {"lang": language})
    assert catalogue(language)["mail"]["button"] in marked.texts
