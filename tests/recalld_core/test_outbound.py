"""The guarded client. Names are resolved by a fake, and only this test's own server can be dialled."""

import gzip
import socket
import time
from ipaddress import ip_address

import pytest

from harness.sites import Answer, Site
from recalld_core import outbound
from recalld_core.errors import Invalid


@pytest.fixture
def names(monkeypatch):
    known = {"site.test": ["127.0.0.1"], "inner.test": ["127.0.0.1"], "127.0.0.1": ["127.0.0.1"]}
    monkeypatch.setattr(outbound, "resolve", lambda host: known.get(host, []))
    return known


@pytest.fixture
def site(names, settings, monkeypatch):
    settings.OUTBOUND_ALLOW = ["site.test"]
    connect = socket.create_connection
    with Site() as site:

        def connect_to_the_site_alone(address, *args, **kwargs):
            assert address == ("127.0.0.1", site.port)
            return connect(address, *args, **kwargs)

        monkeypatch.setattr(socket, "create_connection", connect_to_the_site_alone)
        site.url = f"http://site.test:{site.port}"
        site.pages["/"] = Answer(b"hello")
        yield site


def test_only_addresses_on_the_internet_count_as_public():
    inner = (
        "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 0.0.0.0 224.0.0.1 240.0.0.1 ::1 :: "
        "fe80::1 fc00::1 fec0::1 ff02::1 ::ffff:10.1.2.3 64:ff9b::10.1.2.3 2002:a01:203:: ::10.1.2.3"
    )
    public = "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::93.184.216.34"

    assert [each for each in inner.split() if outbound.is_public(ip_address(each))] == []
    assert [each for each in public.split() if not outbound.is_public(ip_address(each))] == []


@pytest.mark.parametrize("host", ["127.0.0.1", "inner.test", "mixed.test"])
def test_a_host_that_leads_inside_is_refused_before_anything_is_sent(site, names, host):
    names["mixed.test"] = ["93.184.216.34", "127.0.0.1"]

    with pytest.raises(outbound.Refused, match="RECALLD_OUTBOUND_ALLOW"):
        outbound.get(f"http://{host}:{site.port}/")
    with pytest.raises(outbound.Refused):
        outbound.post(f"http://{host}:{site.port}/", content=b"{}", headers={})
    assert site.visits == []


@pytest.mark.parametrize("entry", ["Inner.test", "inner.test:{port}", "127.0.0.1", "127.0.0.0/8"])
def test_an_administrator_allows_a_name_a_port_an_address_or_a_network(site, settings, entry):
    settings.OUTBOUND_ALLOW = ["inner.test:1", entry.format(port=site.port)]

    assert outbound.get(f"http://inner.test:{site.port}/").content == b"hello"
    assert site.visits[0][0].headers["host"] == f"inner.test:{site.port}"


def test_a_redirect_is_checked_like_the_first_address(site):
    site.pages["/ok"] = Answer(status=301, headers={"Location": "/"})
    site.pages["/in"] = Answer(status=302, headers={"Location": f"http://inner.test:{site.port}/"})

    assert outbound.get(f"{site.url}/ok").url == f"{site.url}/"
    with pytest.raises(outbound.Refused):
        outbound.get(f"{site.url}/in")
    assert outbound.post(f"{site.url}/ok", content=b"{}", headers={}).status == 301
    assert [visit.path for visit, _ in site.visits] == ["/ok", "/", "/in", "/ok"]


def test_a_name_that_turns_inward_after_it_was_accepted_is_refused(site, names):
    names["turning.test"] = ["93.184.216.34"]
    url = outbound.check(f"http://turning.test:{site.port}/#top")
    names["turning.test"] = ["127.0.0.1"]

    with pytest.raises(outbound.Refused):
        outbound.get(url)


def drip(visit):
    return Answer(time.sleep(0.05) or b"." for _ in range(100))


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (Answer(status=302, headers={"Location": "/"}), "in a loop"),
        (Answer(status=302, headers={"Location": "ftp://site.test/"}), "not a valid address"),
        (Answer(b"x" * 1001), "too large"),
        (Answer(gzip.compress(b"x" * 100_000), headers={"Content-Encoding": "gzip"}), "too large"),
        (Answer(b"half", headers={"Content-Length": "8"}), "cut short"),
        (drip, "within 1 seconds"),
    ],
)
def test_an_answer_beyond_the_caps_is_an_error_that_names_the_cause(site, page, cause):
    site.pages["/"] = page

    with pytest.raises(outbound.OutboundError, match=cause):
        outbound.get(site.url, max_bytes=1000, seconds=1 if page is drip else 30)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "site.test",
        "ftp://site.test",
        "http://",
        "http://[",
        "http://site.test:99999",
        "http://a:b@site.test",
    ],
)
def test_a_wrong_address_is_refused_when_it_is_given(site, url):
    with pytest.raises(Invalid, match="url: "):
        outbound.check(url)
