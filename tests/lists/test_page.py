import base64
import string

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mailq as package
from mailq import Mail, Queue, Suppressions, rendering
from mailq.delivery.links import Link, Links
from mailq.public import asgi_app
from mailq.runtime.app import current
from tests.dashboard.conftest import browser
from tests.dashboard.servers import served
from tests.lists.reader import ANN, KEY, PUBLIC_URL, get, left, link_in, news, post
from tests.support.seeded import seeded

__all__ = ["browser"]

ALPHABET = string.ascii_letters + string.digits + "-_"
UNDO = b"undo=yes"


def link_for(address=ANN, name="news"):
    return Links(current().settings).url(Link("0" * 32, name, address))


def token_of(link):
    return link.rpartition("/")[2]


@pytest.fixture
def brand(monkeypatch):
    monkeypatch.setattr(rendering, "_globals", {})
    yield lambda **values: [package.add_template_global(f"brand_{name}", value) for name, value in values.items()]
    rendering.templates_in.cache_clear()


def test_only_a_post_unsubscribes_and_it_takes_either_encoding():
    link = link_for().removeprefix(PUBLIC_URL)
    one_click = {"List-Unsubscribe": "One-Click"}
    with served(asgi_app) as url, httpx.Client(base_url=url, trust_env=False) as client:
        page = client.get(link, params=one_click)
        assert (page.status_code, client.head(link).status_code, left()) == (200, 200, [])
        assert page.headers["Referrer-Policy"] == "no-referrer" and "set-cookie" not in page.headers
        assert "<script" not in page.text and ANN not in page.text
        for form in ({"data": one_click}, {"files": {"List-Unsubscribe": (None, "One-Click")}}):
            assert (client.post(link, **form).status_code, left()) == (200, [ANN])
            assert (client.get(link, params={"undo": "yes"}).status_code, left()) == (200, [ANN])
            assert (client.post(link, data={"undo": "yes"}).status_code, left()) == (200, [])


def test_the_page_undoes_only_what_it_did():
    link = link_for()
    Suppressions.add(ANN)
    post(link_for(name="other"))
    post(link)
    post(link, UNDO)
    assert (left(), left("other"), Suppressions.get(ANN).address) == ([], [ANN], ANN)

    post(link)
    assert Suppressions.add(ANN, mailing_list="news", reason="asked by phone") == 0
    for page in (post(link), post(link, UNDO), get(link)):
        assert b"You have unsubscribed" in page.body and b"Undo" not in page.body
    assert Suppressions.get(ANN, mailing_list="news").reason == "asked by phone"


def test_an_old_link_does_not_name_a_forgotten_person_again(mailq):
    post(link := link_for())
    mailq("forget", ANN)
    assert b"You have unsubscribed" in post(link).body
    assert ANN not in str(current().store.scan(""))


def test_leaving_is_one_event_with_the_mails_metadata(smtp):
    heard = []

    @Mail.on("unsubscribed")
    async def note(event):
        heard.append((event.kind, event.recipient, event.mailing_list, event.job_id, event.metadata))

    job_id = news().metadata(user=7).queue()
    Queue.work_all()
    for _ in range(2):
        post(link_in(smtp.arrivals[0].message))
        news().queue()  # being skipped is no event
        Queue.work_all()
    assert heard == [("unsubscribed", ANN, "news", job_id, {"user": 7})]


def test_old_keys_keep_their_links_working(site):
    old = link_for()
    site.set(MAILQ_SECRET_KEY=f"a new key for the tests, {KEY}")
    new = link_for()
    assert (get(old).status, get(new).status) == (200, 200)
    site.set(MAILQ_SECRET_KEY="a new key for the tests")
    assert (post(old).status, get(new).status, left()) == (404, 200, [])
    site.set(MAILQ_SECRET_KEY=None)  # not "this link doesn't work": a mail client should try again
    assert post(new).status == 503


def test_a_link_that_is_in_peoples_mailboxes_still_opens():
    token = "99CBg2jOMdKzGqC8D3pg3l_xQV0zZQAidVkP8mYv0l9bvtl33DLxhZLjzhoDOXrJliy4PQQUba8ypZKXsNDwfUPqzn0k1"
    assert Links(current().settings).read(token) == Link("0" * 32, "news", ANN)
    assert b"example" not in base64.urlsafe_b64decode(token[:-1] + "==")


@pytest.mark.parametrize("address", [ANN, "anna@example.org", "annie@example.org"])  # each length that base64 pads
def test_a_changed_link_does_nothing(address):
    links, link = Links(current().settings), link_for(address)
    token = token_of(link)
    changed = {token[:at] + new + token[at + 1 :] for at in range(len(token)) for new in ("", *ALPHABET, "+", "/", "=")}
    changed |= {token[:at] for at in range(len(token))} | {token + end for end in ("1", "\n", "=", " ")}
    assert [one for one in changed if links.read(one)] == [token]
    page = post(link[:-5])
    assert (page.status, left()) == (404, []) and b"<form" not in page.body


def test_no_guess_opens_or_raises():
    links = Links(current().settings)

    @seeded(200)
    @given(st.text() | st.text(ALPHABET, min_size=20, max_size=120).map(lambda text: text + "1"))
    def check(token):
        assert links.read(token) is None

    check()
    assert links.read("A" * 5_000_000 + "1") is None


def test_any_address_comes_back_from_its_link():
    links = Links(current().settings)

    @seeded(100)
    @given(st.text(st.characters(codec="utf-8"), min_size=1, max_size=63))
    def check(address):
        assert links.read(token_of(link_for(address))).address == address

    check()


def test_the_brand_stays_text(site, brand):
    brand(name="<b>Acme</b>", color="red } body { display: none", logo="javascript:alert(1)")
    page = get(link_for()).body.decode()
    assert "&lt;b&gt;Acme" in page and not any(bad in page for bad in ("<b>", "display: none", "javascript"))
    brand(logo="https://acme.test/logo.png")
    assert b'<img src="https://acme.test/logo.png"' in get(link_for()).body
    site.set(MAIL_TEMPLATES="missing", MAIL_FROM_NAME="Plain Acme")
    assert b"Plain Acme" in post(link_for()).body


def test_on_a_phone_with_no_script(browser, brand):
    brand(name="Acme", color="#0f766e")
    address = "ann@" + "long" * 15 + ".example.org"
    phone = {"viewport": {"width": 320, "height": 568}, "java_script_enabled": False}
    with served(asgi_app) as url, browser.new_context(**phone) as context:
        page = context.new_page()
        page.goto(link_for(address).replace(PUBLIC_URL, url))
        assert page.inner_text("header") == "Acme"
        assert (
            page.evaluate("getComputedStyle(document.querySelector('button')).backgroundColor") == "rgb(15, 118, 110)"
        )
        for button, heading, entries in (
            ("Unsubscribe", "You have unsubscribed", [address]),
            ("Undo", "You are subscribed again", []),
        ):
            box = page.get_by_role("button", name=button).bounding_box()
            assert box["height"] >= 44 and box["y"] + box["height"] <= 568
            assert page.evaluate("document.documentElement.scrollWidth") <= 320
            page.get_by_role("button", name=button).click()
            page.get_by_role("heading", name=heading).wait_for()
            assert left() == entries
