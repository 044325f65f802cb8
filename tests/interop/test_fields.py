"""Number and date fields, typed key by key, in Firefox and in Chromium.

Selenium drives them, since Playwright needs a Firefox of its own making.
"""

import os
import shutil
import socket

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from tests.support.client import state
from tests.support.flows import ask, chain, end, output
from tests.support.shell import ROOT
from tests.support.waiting import until

NUMBER = {"type": "number"}
DATE = {"type": "string", "format": "date"}
TIME = {"type": "string", "format": "date-time"}
# In American English, both browsers want the month first and a clock of twelve hours.
ENVIRONMENT = os.environ | {"TZ": "Europe/Rome", "LANGUAGE": "en_US", "LC_ALL": "C.UTF-8"}


def firefox(proxy):
    options = webdriver.FirefoxOptions()
    options.binary_location, options.proxy = shutil.which("firefox-esr"), proxy
    options.add_argument("--headless")
    options.set_preference("network.proxy.allow_bypass", False)
    options.set_preference("network.proxy.failover_direct", False)
    options.set_preference("network.dns.disabled", True)
    driver = shutil.which("geckodriver") or str(ROOT / ".venv/geckodriver/bin/geckodriver")
    return webdriver.Firefox(options, webdriver.FirefoxService(driver, env=ENVIRONMENT))


def chromium(proxy):
    options = webdriver.ChromeOptions()
    options.binary_location, options.proxy = shutil.which("chromium"), proxy
    options.add_argument("--headless")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    service = webdriver.ChromeService(shutil.which("chromedriver"), env=ENVIRONMENT)
    return webdriver.Chrome(options, service)


@pytest.fixture(scope="module", params=[firefox, chromium])
def driver(request, site):
    site.approver("bob")
    # A browser calls home in more ways than it has settings for. So all that is not for loopback
    # goes to a proxy, at a port on which nothing listens.
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{nowhere.getsockname()[1]}"
        with request.param(webdriver.Proxy({"httpProxy": address, "sslProxy": address})) as driver:
            driver.implicitly_wait(15)
            driver.get(f"{site.url}/sign-in")
            driver.add_cookie({"name": "ripresa_language", "value": "it"})
            yield driver


def open_form(site, driver, **properties):
    question = ask(form={"properties": properties})
    run = site.client.run(chain(q=question, done=end("{{ steps.q.decisions[0].form }}")))
    driver.get(site.link("bob", run))
    return run


def field(driver, number):
    return driver.find_element(By.NAME, f"field{number}")


def type_in(driver, number, keys):
    # With `send_keys` on the element, Firefox's driver would set a date and press no key.
    driver.execute_script("arguments[0].focus()", field(driver, number))
    webdriver.ActionChains(driver, duration=0).send_keys(keys).perform()


def press(driver, button):
    driver.find_element(By.CSS_SELECTOR, f"[value={button}]").click()


def test_numbers_reach_the_run_as_they_were_meant(site, driver):
    run = open_form(site, driver, a=NUMBER, b=NUMBER, c={"type": "integer"}, d=NUMBER)
    typed = ["-12,50", "1.250,50", "9007199254740993", "1.250"]
    type_in(driver, 0, webdriver.Keys.TAB.join(typed))
    press(driver, "approve")
    assert "1250 oppure 1.25" in driver.find_element(By.CLASS_NAME, "mistake").text
    assert [field(driver, n).get_property("value") for n in range(4)] == typed
    field(driver, 3).clear()
    type_in(driver, 3, "1 250")
    press(driver, "approve")
    given = output(site.client.wait(run, seconds=15))
    assert given == {"a": -12.5, "b": 1250.5, "c": 9007199254740993, "d": 1250}


def test_dates_and_times_reach_the_run_with_the_offset_of_their_own_day(site, driver):
    with_seconds = TIME | {"default": "2030-01-01T23:00:15Z"}
    run = open_form(site, driver, a=DATE, b=TIME, c=with_seconds, d=with_seconds)
    type_in(driver, 0, "02282030")
    type_in(driver, 1, "060120300930P")
    type_in(driver, 3, "01032030093000A")
    press(driver, "approve")
    assert output(site.client.wait(run, seconds=15)) == {
        "a": "2030-02-28",
        "b": "2030-06-01T21:30:00+02:00",
        "c": "2030-01-02T00:00:15+01:00",
        "d": "2030-01-03T09:30:00+01:00",
    }


@pytest.mark.parametrize(
    ("schema", "keys"),
    [(DATE, "0228"), (DATE, "022830"), (DATE, "02302030"), (TIME, "02282030")],
    ids=["no year", "half a year", "no such day", "no time"],
)
def test_an_unfinished_date_is_pointed_at_and_not_sent_as_none(site, driver, schema, keys):
    run = open_form(site, driver, a=schema)
    type_in(driver, 0, keys)
    press(driver, "approve")
    until(lambda: driver.switch_to.active_element.get_attribute("name") == "field0", seconds=5)
    assert state(site.client.get(run)) == "waiting"
