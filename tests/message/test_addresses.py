import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailq import Address, InvalidMail, Mail, Queue
from mailq.message.address import parse_address, split_addresses
from tests.support.seeded import seeded

PIECES = st.sampled_from([*'@@..<>"\\ ,;:()[]-+\n\t', "ann", "example", "org", "é", "ß", "xn--", "127.0.0.1", "\ud800"])
TYPED = st.lists(PIECES | st.characters(), max_size=8).map("".join)


@pytest.mark.parametrize(
    ("typed", "email", "name"),
    [
        ('"Rivera, Ann" <ann@example.org>', "ann@example.org", "Rivera, Ann"),
        ("Rivera, Ann <ann@example.org>", "ann@example.org", "Rivera, Ann"),
        ("Zoë <z@example.org>", "z@example.org", "Zoë"),
        ("John Q. Doe<j@example.org>", "j@example.org", "John Q. Doe"),
        (r'"Jo \"JD\" Doe" <j@example.org>', "j@example.org", 'Jo "JD" Doe'),
        ("j@example.org <j@example.org>", "j@example.org", "j@example.org"),
        (" ann@example.org\u00a0\r\n", "ann@example.org", ""),
        ("Ann @ Shop <ann@example.org>", "ann@example.org", "Ann @ Shop"),
        ("<Ann@EXAMPLE.org>", "Ann@example.org", ""),
        ("noreply@localhost", "noreply@localhost", ""),
        ("root@myhost", "root@myhost", ""),
        ("a@corp.local", "a@corp.local", ""),
        ("a@b.test", "a@b.test", ""),
        ("a@[192.0.2.1]", "a@[192.0.2.1]", ""),
        ('"a b"@example.org', '"a b"@example.org', ""),
        ("o'neil+news@example.org", "o'neil+news@example.org", ""),
        ("ann@münchen.example", "ann@xn--mnchen-3ya.example", ""),
        ("a@straße.example", "a@xn--strae-oqa.example", ""),
        ("zoe\u0308@example.org", "zoë@example.org", ""),
    ],
)
def test_addresses_are_taken_as_people_type_them(monkeypatch, typed, email, name):
    monkeypatch.delattr(socket, "getaddrinfo")
    assert parse_address(typed) == Address(email, name)


@pytest.mark.parametrize(
    "typed",
    [
        *["", "ann", "a@", "@example.org", "a..b@example.org", "a@example..org", "a@example.org.", "a b@example.org"],
        *["ann@example.org\nBcc: x@example.org", "Ann\r\n<a@example.org>", "a@example.org>", "Ann <a@example.org"],
        *["a@example.org,", "a\0@example.org", "a@-example.org", "a" * 250 + "@example.org"],
    ],
)
def test_a_bad_address_is_named_and_nothing_is_queued(typed):
    with pytest.raises(InvalidMail) as caught:
        Mail.to("ok@example.org", typed).text("Hello").queue()
    assert repr(typed) in str(caught.value)
    assert Queue.pending_count() == 0


@pytest.mark.parametrize(
    "typed",
    [
        "a@example.org, b@example.org",
        "a@example.org; b@example.org",
        "a@example.org b@example.org",
        "a@example.org, Bo <b@example.org>",
        "Al <a@example.org>, Bo <b@example.org>",
        '"a b"@example.org, Bo <b@example.org>',
    ],
)
def test_a_string_is_exactly_one_address(typed):
    with pytest.raises(InvalidMail, match="separately"):
        Mail.to(typed)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [("cy@", "domain after the @-sign is missing"), ("a@x-", "end with a hyphen"), ("a@@x.org", "invalid characters")],
)
def test_the_error_names_the_slip(typed, cause):
    with pytest.raises(InvalidMail, match=cause):
        Mail.to(typed)


@pytest.mark.parametrize(
    "value", [None, 7, b"a@example.org", {"a@example.org": "Al"}, [["a@example.org"]], Address("Al <a@example.org>")]
)
def test_other_values_are_not_addresses(value):
    with pytest.raises(InvalidMail):
        Mail.to(value)


def test_lists_are_split_where_people_mean_it():
    text = 'a@example.org; "Rivera, Ann" <b@example.org>,Doe, Jo <c@example.org>\r\n d@example.org,'
    names = ["a@example.org", '"Rivera, Ann" <b@example.org>', "Doe, Jo <c@example.org>", "d@example.org"]
    assert split_addresses(text) == names


@pytest.mark.parametrize("unit", ['\\"', '"\\', "<,", "@", "a.", '"a" ', " "])
def test_a_huge_string_is_refused_without_a_stall(unit):
    text = '"' + unit * 200_000
    with pytest.raises(InvalidMail):
        Mail.to(text)
    with pytest.raises(InvalidMail):
        Mail.to(split_addresses(text))


@seeded(400)
@given(TYPED | st.builds("{}@example.org".format, TYPED) | st.builds("{} <a@{}>".format, TYPED, TYPED))
def test_any_string_is_refused_or_is_one_clean_address(typed):
    try:
        address = parse_address(typed)
    except InvalidMail:
        return
    assert parse_address(address) == parse_address(str(address)) == address
    assert len(address.email.encode()) <= 254
    assert address.email.rpartition("@")[2].isascii()
    assert len(str(address).splitlines()) == 1
