from datetime import date

import pytest

from mailq import InvalidMail, Mail, Queue, TemplateError
from mailq.rendering import add_template_filter, add_template_global

AWKWARD = 'Ann\'s <Tools> & Co &amp; "more"'


def test_a_value_is_escaped_in_the_html_only(site, render):
    site.write("templates/hi.txt", "Hi {{ name }}")
    mail = render("hi.html", "{% block subject %}For {{ name }}{% endblock %}\n<p>Hi {{ name }}</p>", name=AWKWARD)
    assert mail.subject == f"For {AWKWARD}"
    assert mail.text == f"Hi {AWKWARD}\n"
    assert mail.html == "<p>Hi Ann&#39;s &lt;Tools&gt; &amp; Co &amp;amp; &#34;more&#34;</p>"


@pytest.mark.parametrize("file", ["hi.html", "hi.md", "hi.txt"])
def test_every_kind_of_template_gives_a_subject_and_keeps_it_out_of_the_body(render, file):
    source = "{% set who = name %}\n{% block subject %}\n  About\n  {{ who }}\n{% endblock %}\nHi {{ name }}"
    mail = render(file, source, name=AWKWARD)
    assert (mail.subject, mail.text) == (f"About {AWKWARD}", f"Hi {AWKWARD}\n")
    assert (mail.html is None) == file.endswith(".txt")


def test_a_subject_block_in_a_title_or_heading_shows_there(render):
    assert render("a.html", "<h1>{% block subject %}News{% endblock %}</h1>").html == "<h1>News</h1>"


def test_a_value_adds_no_header_through_the_subject(render):
    mail = render("a.txt", "{% block subject %}{{ x }}{% endblock %}.", x="Hi\r\nBcc: x@example.org")
    assert mail.subject == "Hi Bcc: x@example.org" and mail.message["Bcc"] is None


def test_own_subject_and_text_win_wherever_they_stand(read):
    for mail in (
        Mail.subject("Mine").text("My text").template("welcome", name="Ann"),
        Mail.template("welcome", name="Ann").subject("Mine").text("My text"),
    ):
        assert (read(mail).subject, read(mail).text) == ("Mine", "My text")
        assert "Welcome, Ann" in read(mail).html


def test_the_later_of_html_and_template_replaces_the_other(read):
    assert "<b>old" not in read(Mail.html("<b>old</b>").template("welcome", name="Ann")).html
    mail = read(Mail.template("welcome", name="Ann").html("<b>new</b>"))
    assert (mail.html, mail.text) == ("<b>new</b>", None)


def test_html_is_sent_exactly_as_given(site, read):
    site.write("templates/logo.png", "x")
    html = '<style>p{color:red}</style><p>{{ x }}<img src="logo.png">'
    mail = read(Mail.html(html))
    assert (mail.html, mail.text, mail.message.is_multipart()) == (html, None, False)


def test_a_missing_variable_names_file_line_and_name_and_queues_nothing(site):
    path = site.write("templates/hi.html", "{% if true %}\n<p>\n{% endif %}\n{{ frist_name }}</p>")
    with pytest.raises(TemplateError) as caught:
        Mail.to("ann@example.org").template("hi", first_name="Ann").queue()
    assert str(caught.value) == f"{path}, line 4: 'frist_name' is undefined"
    assert Queue.pending_count() == 0


@pytest.mark.parametrize(
    ("file", "source", "words"),
    [
        ("a.md", "# Hi\n\n{{ nope }}", r"a\.md, line 3: 'nope' is undefined"),
        ("a.txt", "\n{% block subject %}{{ nope }}{% endblock %}", r"a\.txt, line 2: 'nope'"),
        ("a.html", "\n{% if %}", r"a\.html, line 2: Expected an expression"),
        ("a.html", "{{ 1 | nope }}", r"a\.html, line 1: No filter named 'nope'"),
        ("a.html", "\n{{ 1 // zero }}", r"a\.html, line 2: ZeroDivisionError"),
        ("a.html", '{% include "gone.html" %}', r"a\.html, line 1: there is no template 'gone.html'"),
        ("a.html", '{% import "macros.html" as ui %}\n{{ ui.button("Go", nope) }}', r"'nope'.*a\.html, line 2"),
        ("a.html", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "without end"),
        ("a.html", "<style>p{top:0}</style>{{ broken }}", "lone surrogate"),
    ],
)
def test_mistakes_say_where_they_are(render, file, source, words):
    with pytest.raises(TemplateError, match=words):
        render(file, source, zero=0, broken="\ud800")


@pytest.mark.parametrize(
    ("name", "words"),
    [("welcom", "did you mean 'welcome'"), ("../.env", "outside"), ("/etc/passwd", "outside"), (None, "not a templ")],
)
def test_a_wrong_name_is_explained(name, words):
    with pytest.raises(TemplateError, match=words):
        Mail.template(name)


def test_layouts_includes_and_macros(site, render):
    site.write("templates/base.html", "<main>{% block body %}{% endblock %}</main>{% include 'foot.txt' %}")
    site.write("templates/foot.txt", "<i>{{ name }}</i>")
    site.write("templates/parts.html", "{% macro loud(x) %}<b>{{ x }}</b>{% endmacro %}")
    source = """{% extends "base.html" %}{% from "parts.html" import loud %}
    {% block subject %}S{% endblock %}{% block body %}{{ loud(name) }}{% endblock %}"""
    mail = render("shop/hi.html", source, name="<x>")
    assert (mail.subject, mail.html) == ("S", "<main><b>&lt;x&gt;</b></main><i>&lt;x&gt;</i>")


def test_data_and_variables_may_use_any_name(site, read):
    site.write("templates/a.txt", "{{ name }} {{ data }} {{ n }}")
    assert read(Mail.template("a", {"n": 1, "name": "lost"}, name="Ann", data="d")).text == "Ann d 1\n"
    with pytest.raises(TemplateError, match="mapping"):
        Mail.template("a", ["Ann"])


def test_filters_and_globals(render):
    render("a.txt", "so that the templates are loaded before")
    add_template_filter("day", lambda day: f"<{day:%d.%m.}>")
    add_template_global("shop", "Larkspur")
    assert render("b.html", "{{ shop }} {{ d | day }}", d=date(2027, 3, 4)).html == "Larkspur &lt;04.03.&gt;"


def test_a_line_that_holds_only_tags_leaves_no_blank_line(render):
    source = (
        "Items:\n  {% for x in xs %}{% if x %}\n- {{ x }}{% if x > 1 %}!{% endif %}\n  {% endif %}{% endfor %}\nEnd"
    )
    assert render("a.txt", source, xs=[1, 2]).text == "Items:\n- 1\n- 2!\nEnd\n"


def test_values_are_taken_at_the_step(site, read):
    site.write("templates/a.txt", "{{ items | join }}")
    items = ["a"]
    mail = Mail.template("a", items=items)
    items.append("b")
    assert read(mail).text == "a\n"


def test_edits_and_new_files_show_at_once(site, read):
    assert "Thanks for joining" in read(Mail.template("welcome", name="Ann")).text
    for words in ("mine", "mine, edited"):
        site.write("templates/welcome.html", words)
        assert read(Mail.template("welcome")).html == words


def test_the_folder_is_a_setting_and_a_path_is_any_file(site, read):
    site.write("mail/a.txt", "from mail/")
    other = site.write("elsewhere/b.txt", "from elsewhere")
    site.set(MAIL_TEMPLATES="mail")
    assert (read(Mail.template("a")).text, read(Mail.template(other)).text) == ("from mail/\n", "from elsewhere\n")


def test_a_file_from_windows_reads_as_a_clean_one(site, read):
    path = site.write("templates/a.md", "")
    path.write_bytes("\ufeff{% block subject %}Grüße{% endblock %}\r\n# Hi\r\n".encode())
    assert (read(Mail.template("a")).subject, read(Mail.template("a")).text) == ("Grüße", "Hi\n")
    path.write_bytes("Grüße".encode("cp1252"))
    with pytest.raises(TemplateError, match="save it as UTF-8"):
        Mail.template("a")


def test_the_worker_needs_no_template(site, smtp):
    path = site.write("templates/a.html", "<p>Hi {{ name }}</p>")
    Mail.to("ann@example.org").subject("S").template("a", name="Ann").queue()
    path.unlink()
    Queue.work_all()
    assert smtp.arrivals[0].message.get_body().get_content() == "<p>Hi Ann</p>"


class TestLocale:
    @pytest.fixture(autouse=True)
    def translations(self, site):
        site.write("templates/hi.html", "Hello {{ xs | join }}")
        site.write("templates/hi.txt", "Hello in text")
        site.write("templates/hi.de.html", "Hallo {{ xs | join }}")
        site.write("templates/hi.de_AT.html", "Servus {{ xs | join }}")
        site.write("templates/only.fr.txt", "Salut")

    @pytest.mark.parametrize(
        ("locale", "word"), [("de", "Hallo"), ("de-CH", "Hallo"), ("de_at.UTF-8", "Servus"), ("sv", "Hello")]
    )
    def test_anywhere_in_the_chain(self, read, locale, word):
        assert read(Mail.locale(locale).template("hi", xs="ab")).html == f"{word} ab"
        assert read(Mail.template("hi", xs=iter("ab")).subject("S").locale(locale)).html == f"{word} ab"

    def test_the_text_is_in_the_same_language(self, read):
        assert read(Mail.template("hi", xs="").locale("de")).text == "Hallo\n"

    def test_a_template_may_exist_only_in_translation(self, read):
        assert read(Mail.template("only").locale("fr")).text == "Salut\n"
        with pytest.raises(TemplateError, match=r"only only\.fr; choose a locale"):
            Mail.to("a@example.org").template("only").queue()

    @pytest.mark.parametrize("locale", ["../x", "", 7, "de/../../x"])
    def test_a_locale_is_never_a_path(self, locale):
        with pytest.raises(InvalidMail, match="not a locale"):
            Mail.locale(locale)


def test_only_whole_entities_in_a_subject_are_read(render):
    assert render("a.html", "{% block subject %}&copy; Q&notes; &#233;{% endblock %}x").subject == "© Q&notes; é"


@pytest.mark.parametrize("file", ["a.html", "a.md", "a.txt"])
def test_a_key_named_like_a_method_is_the_key_unless_called(render, file):
    source = "{{ order.items | join('+') }} {{ order.copy.values }} {{ order.items() | length }}"
    assert render(file, source, order={"items": [1, 2], "copy": {"values": "v"}}).text == "1+2 v 2\n"
