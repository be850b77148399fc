import socket
from base64 import b64encode
from urllib.parse import quote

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
    assert outlook.replace("blue", "blue !important;") in html  # or the inlined red would win there
    assert "<!--[if !mso]><!-->" in html and "<!--<![endif]-->" in html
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


NAME = "logo (1) & Zoë's.png"


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.html", """<img src="logo (1) &amp; Zoë's.png">"""),
        ("a.html", """<img alt="a > b" src = "logo%20(1)%20&%20Zo%C3%AB's.png#top">"""),
        ("a.html", """<img{% if x %} alt="{{ x }}"{% endif %}\nsrc="NAME">"""),
        ("a.html", """<img {% if x %}src="NAME"{% endif %}>"""),
        ("a.html", """<img src="{% if x %}NAME{% else %}https://example.com/a.png{% endif %}">"""),
        ("a.html", """<img src="https://example.com/a.png" srcset="https://example.com/a.png 1x,URL 2x">"""),
        ("a.html", """<!--[if mso]><v:fill type="tile" src="NAME"/><![endif]-->"""),
        ("a.html", """<![if !mso]><![ odd ]><img src="NAME"><![endif]>"""),
        ("a.html", """<p style="background:url(&quot;URL&quot;) top">"""),
        ("a.html", """<style>p{top:{{ 1 }}px;background:image-set("NAME" 1x)}</style><p>"""),
        ("a.html", """<style>p{background:{% if x %}url( URL ){% endif %}}</style><p>"""),
        ("a.md", """{% block style %}p { background: url("NAME") }{% endblock %}\nHi"""),
        ("a.md", """![Logo](<NAME> "Title")"""),
        ("a.md", """`<!--` ![Logo][mark]\n\n[mark]: URL"""),
        ("a.html", """<div>\n  {% filter markdown %}\n  [![a](URL)](b.png)\n  {% endfilter %}\n</div>"""),
    ],
)
def test_an_image_is_found_however_it_is_written(site, render, file, source):
    site.write(f"templates/{NAME}", "").write_bytes(PNG)
    mail = render(file, source.replace("NAME", NAME).replace("URL", quote(NAME)), x="Logo")
    ((cid, data),) = images(mail).items()
    assert data == PNG and f"cid:{cid}" in mail.html and "Zo" not in mail.html


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.html", '<style>/* url(gone.png) @import "gone.css"; */ p::after{content:"url(gone.png)"}</style>x'),
        ("a.html", '<!-- {{ 1 }} <img src="gone.png"> <link rel=stylesheet href=gone.css> -->x'),
        ("a.html", '<p title="src=gone.png">Write src="gone.png", url(gone.png) or ![a](gone.png)</p>'),
        ("a.html", '<pre>p { background: url(gone.png) }</pre><code>@import "gone.css";</code>'),
        ("a.html", '<img data-src="gone.png" src="*|LOGO|*"><style>@font-face{src:url(a.woff2)}</style>x'),
        ("a.html", '<img src="img/{% if true %}gone.png{% endif %}"><img src="{{ 1 }}/gone.png">x'),
        ("a.md", '[The plan](gone.png) `![a](gone.png)` `<img src="gone.png">` \\![a](gone.png)'),
        ("a.md", '```html\n<img src="gone.png">\n<style>p { background: url(gone.png) }</style>\n```'),
    ],
)
def test_what_names_no_file_is_no_error(render, file, source):
    assert images(render(file, source)) == {}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            '{# a\n #}{% if true %}\n{{ 1 }}\n<img\nsrc="gone (1).png">{% endif %}',
            r"a\.html, line 5: 'gone \(1\)\.png' is not",
        ),
        ("<style>p{background:url(a (1).png)}</style>", "line 1: a name with a space or a bracket needs quotes"),
        ('\n<link rel=stylesheet href="a.css">', r"a\.html, line 2: .*a\.css, line 3: 'gone.png' is not"),
        ('\n<img src="data:image/png;base64,a*b">', "line 2: the image .* not valid base64"),
        ('{% trans %}<img src="img/logo.png">{% endtrans %}', "move it out of"),
    ],
)
def test_a_bad_reference_says_where_it_is(site, render, logo, source, words):
    site.write("templates/a.css", "p {\n\n background: url(gone.png) }")
    with pytest.raises(TemplateError, match=words):
        render("a.html", source)


def test_a_stylesheet_keeps_its_condition(site, render):
    site.write("templates/a.css", "p { top: 1px }")
    link = '<link {% if true %}media="{{ m }}"{% endif %} rel=stylesheet href=a.css>'
    html = render("a.html", link + '<style>@import "a.css" print;</style><p>', m="(max-width:1px)").html
    assert 'media="(max-width:1px)">p { top: 1px }</style><style>@media print {\np { top: 1px }\n}</style>' in html
    assert "<p>" in html


@pytest.mark.parametrize(
    "css",
    ["@supports (display:grid){#a{top:0}}", "@container (width>1px){#a>b,#c{top:0}#d{top:0}}", "p{#{{ 'a' }}{top:0}}"],
)
def test_minified_css_is_no_jinja_comment(site, render, css):
    site.write("templates/a.css", css)
    for style in (css, '{% include "a.css" %}'):
        mail = render("a.html", f"<style>{style}</style>Hi {{# a comment #}}{{#b{{top:0}}#}}{{#a }} b #}}there")
        assert mail.text == "Hi there\n" and "#a" in mail.html and "#b" not in mail.html


DATA_URL = f"data:image/png;base64,{b64encode(PNG).decode()}"


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.html", f'<img src="{DATA_URL}"><img src="{DATA_URL[:60]}\n{DATA_URL[60:].rstrip("=")}">'),
        ("a.html", '<img src="{{ qr }}">'),
        ("a.html", "<style>p{background:url({{ qr }})}</style><p>"),
        ("a.md", "![Ticket]({{ qr }})"),
    ],
    ids=["written", "value", "css", "markdown"],
)
def test_a_data_image_becomes_a_part(render, file, source):
    mail = render(file, source, qr=DATA_URL)
    ((cid, data),) = images(mail).items()
    assert data == PNG and f"cid:{cid}" in mail.html and "data:" not in mail.html


def test_a_data_url_in_a_value_s_text_stays_text(render):
    text = f'<img src="{DATA_URL}"> p {{ background: url({DATA_URL}) }} url(data:image/png;base64,*)'
    mail = render("a.html", "<p>{{ text }}</p>", text=text)
    assert images(mail) == {} and mail.text == text + "\n"


def test_a_tag_in_a_textarea_names_no_file(render):
    assert '<img src="gone.png">' in render("a.html", '<textarea><img src="gone.png"></textarea>').html
