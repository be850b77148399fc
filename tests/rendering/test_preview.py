import email
import email.policy
import json
from pathlib import Path

from click.testing import CliRunner

from mailq.cli import cli


def preview(*arguments):
    return CliRunner().invoke(cli, ["preview", *arguments], catch_exceptions=False)


def test_it_writes_three_files_and_says_where_with_no_sender_and_no_store(site, tmp_path, monkeypatch):
    site.set(MAIL_FROM_ADDRESS=None)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    subject, html, text, eml = site.run("preview", "receipt").stdout.splitlines()
    assert subject == "Subject: Your Larkspur receipt #1042"
    assert "<h1" in Path(html).read_text() and "Total | $108.00" in Path(text).read_text()
    assert email.message_from_bytes(Path(eml).read_bytes(), policy=email.policy.default)["Subject"] == subject[9:]
    assert [path.name for path in site.home.iterdir()] == [".env"]


def test_data_locale_and_images(site):
    site.write("templates/logo.png", "x")
    site.write("templates/a.de.html", '<img src="logo.png">Hallo {{ name }}')
    site.write("templates/a.json", '{"name": "Ann"}')
    site.write("other.json", '{"name": "Zoë"}')
    for data, name in (([], "Ann"), (["--data", "other.json"], "Zoë")):
        files = json.loads(preview("a", "--locale", "de", "--out", "out", "--json", *data).stdout)
        assert Path(files["html"]).read_text("utf-8-sig") == f'<img src="data:image/png;base64,eA==">Hallo {name}'


def test_it_lists_the_templates_without_their_parts(site):
    for name in ("shop/order.md", "shop/order.txt", "_part.html", "layout.html", "styles.css"):
        site.write(f"templates/{name}", "x")
    assert preview().stdout.splitlines()[:2] == ["shop/order", "notification"]


def test_it_never_writes_over_a_template(site):
    paths = [site.write("templates/a.html", "{{ 1 }}"), site.write("b.html", "{{ 1 }}")]
    assert preview("a", "--out", "templates").exit_code == preview("b.html", "--out", ".").exit_code == 2
    assert [path.read_text() for path in paths] == ["{{ 1 }}"] * 2


def test_mistakes_are_one_line(site):
    site.write("templates/a.html", "{{ name }}")
    site.write("bad.json", "[1]")
    for arguments, words in ((["a"], "'name' is undefined"), (["a", "--data", "bad.json"], "must hold a JSON object")):
        result = preview(*arguments)
        assert result.exit_code == 2 and words in result.stderr and result.stderr.count("\n") == 1


def test_a_mistake_in_the_sample_names_its_line(site):
    site.write("templates/a.html", "{{ name }}")
    site.write("templates/a.json", '{\n  "name": "Ann"\n  "age": 7\n}')
    assert "a.json, line 3: this is not valid JSON" in preview("a").stderr


def test_list_mail_needs_no_sample_link(site):
    site.write("templates/a.txt", "Leave: {{ unsubscribe_url }}")
    files = json.loads(preview("a", "--out", "out", "--json").stdout)
    assert Path(files["txt"]).read_text() == "Leave: https://example.com/unsubscribe\n"
