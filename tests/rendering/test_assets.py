import socket

import pytest

from mailq import Mail, TemplateError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture
def logo(site):
    path = site.write("templates/img/logo.png", "")
    path.write_bytes(PNG)
    return path


def images(mail):
    return {part["Content-ID"].strip("<>"): part.get_content() for part in mail.message.walk() if part["Content-ID"]}


def test_css_is_inlined_and_what_cannot_be_survives(render):
    outlook = "<!--[if mso]><table><tr><td><style>p { color: blue }</style><![endif]-->"
    others = "<!--[if !mso]><!--><p>b</p><!--<![endif]-->"
    css = "p { color: red } a:hover { top: 0 } @media (max-width:600px){#x{ width: 100% !important }}"
    html = render("a.html", f"<html><head><style>{css}</style></head><body>{outlook}<p>a</p>{others}").html
    assert '<p style="color: red;">a</p>' in html
    assert outlook in html and "<!--[if !mso]><!-->" in html and "<!--<![endif]-->" in html
    assert "@media (max-width:600px)" in html and "#x" in html and "a:hover" in html


def test_a_named_stylesheet_is_inlined_and_followed_when_edited(site, render, read):
    site.write("templates/css/more.css", "b { color: green } @import 'main.css';")
    site.write("templates/css/main.css", '@import url("more.css"); p{color:red} /* {{ not jinja }} */')
    html = render("a.html", '<link href="css/main.css" rel=stylesheet><p><b>a</b></p>').html
    assert '<p style="color: red;"><b style="color: green;">' in html and "<link" not in html
    site.write("templates/css/more.css", "b { color: blue }")
    assert "color: blue" in read(Mail.template("a")).html


def test_nothing_is_fetched(render):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        source = (
            f'<link rel="stylesheet" href="{url}/a.css"><style>@import "{url}/b.css";</style><img src="{url}/c.png">'
        )
        html = render("a.html", source).html
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert f"{url}/a.css" in html and f"{url}/c.png" in html


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.html", '<img alt="{{ x }}" src="img/logo.png"><img src=\'./img/logo.png?v=2\'>'),
        ("a.html", "<IMG SRC=img/logo.png>"),
        ("a.html", "<style>p { background: url(img/logo.png) }</style><p>"),
        ("img/a.html", '<td background="logo.png">'),
        ("a.md", "![Logo](img/logo.png)"),
        ("a.md", "![{{ x }}](img/logo.png)"),
    ],
)
def test_a_named_image_is_embedded_once(render, logo, file, source):
    mail = render(file, source, x="Logo")
    ((cid, data),) = images(mail).items()
    assert data == PNG and f"cid:{cid}" in mail.html and "logo.png" not in mail.html
    assert "multipart/related" in [part.get_content_type() for part in mail.message.walk()]


def test_an_image_that_is_not_shown_is_not_sent(render, logo):
    source = '{% if false %}<img src="img/logo.png">{% endif %}<!-- <img src="old.png"> -->x'
    assert images(render("a.html", source)) == {}


def test_text_that_only_looks_like_a_reference_is_left(render):
    source = '<a href="https://example.com/resize?src=a.png">x</a> <img src="cid:a.png"> <img src="{{ cdn }}/a.png">'
    assert render("a.html", source, cdn="//c").html == source.replace("{{ cdn }}", "//c")


@pytest.mark.parametrize(
    "source",
    ['<img src="{{ v }}">', "{{ tag | safe }}", '<link rel="stylesheet" href="{{ css }}"><style></style><p>'],
)
def test_a_value_never_makes_mailq_read_a_file(site, render, read, logo, source):
    site.write("templates/secret.css", "p { color: secret }")
    tag = '<img src="img/logo.png"><link rel="stylesheet" href="secret.css"><style>@import "secret.css";</style><p>'
    for mail in (render("a.html", source, v="img/logo.png", css="secret.css", tag=tag), read(Mail.markdown(tag))):
        assert images(mail) == {} and "color: secret" not in mail.html


@pytest.mark.parametrize("name", ["gone.png", "../outside.png"])
def test_an_image_that_is_not_in_the_folder_is_an_error(site, render, name):
    site.write("outside.png", "x")
    with pytest.raises(TemplateError, match=r"a\.html, line 3: .* is not in .*templates"):
        render("a.html", f'<p>\n\n<img src="{name}">')
