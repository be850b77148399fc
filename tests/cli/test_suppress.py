import tracemalloc

import pytest

from mailq import Suppressions
from mailq.cli import cli
from mailq.delivery.suppression import suppress
from mailq.runtime.app import current


@pytest.mark.parametrize(
    "text",
    [
        "ann@example.org, Bo <bo@example.org>; ANN@example.org",
        "From email,Address\napp@sender.test,ann@example.org\napp@sender.test,bo@example.org\n",
        "email,reply\nann@example.org,550 \0\nbo@example.org,\n",
        "Recipient 1;Note\nann@example.org;x\nbo@example.org;y\n",
        "Email 1,Email 2,Note,Note\nann@example.org,x@example.org,,,more\n# a note\n\nbo@example.org\n",
        'name,email\n"Ann" A,ann@example.org\nshort\n"B\no",bo@example.org,"never closed\n',
        "Bounces, March\n\nWork e-mail|Why\nann@example.org|a, b\nWork e-mail|Why\nbo@example.org|c\n",
    ],
)
def test_files_of_addresses(site, mailq, text):
    site.write("list.csv", text)
    assert "Suppressed 2.\n" in mailq("suppress", "add", "--file", "list.csv")
    assert [entry.address for entry in Suppressions.all()] == ["ann@example.org", "bo@example.org"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'email,name\nann@example.org,"Ann\nbo@example.org,Bo\n', "row 2 is not valid CSV"),
        (b"# today\nemail\nann@example.org\nbo@\n", "row 4: 'bo@'"),
        (b"name,contact\nAnn,ann@example.org\n", "a column 'email'"),
        (b"Home email,Work email\na@example.org,b@example.org\n", "name one of them 'email'"),
        (b"name,email\nZo\xeb,zoe@example.org\n", "--encoding cp1252"),
    ],
)
def test_a_bad_file_changes_nothing(site, mailq, content, words):
    (site.home / "list.csv").write_bytes(content)
    assert words in mailq("suppress", "add", "--file", "list.csv", status=2)
    assert mailq("suppress", "list", "--json") == []


def test_another_encoding_can_be_named(site, mailq):
    (site.home / "list.csv").write_text("name\temail\nZoë\tzoe@example.org\n", "utf-16")
    assert "Suppressed 1.\n" in mailq("suppress", "add", "--file", "list.csv", "--encoding", "utf-16")


def test_the_list_says_which_entries_stop_only_some_mail(mailq):
    suppress(current().store, "ann@example.org", "complained", only_unsubscribable=True)
    Suppressions.add("bo@example.org")
    assert ["unsubscribe link" in line for line in mailq("suppress", "list").splitlines()[1:]] == [True, False]
    assert [entry["only_unsubscribable"] for entry in mailq("suppress", "list", "--json")] == [True, False]


def test_a_long_list_is_never_held_in_memory(site, mailq, monkeypatch):
    def peak(*arguments):
        with (site.home / "out").open("w") as out, monkeypatch.context() as patch:
            patch.setattr("sys.stdout", out)
            tracemalloc.start()
            cli.main(["suppress", *arguments], standalone_mode=False)
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        return most

    mailq("suppress", "add", "first@example.org")
    site.write("list.csv", "".join(f"{number}{'x' * 50}@example.org\n" for number in range(10_000)))
    assert peak("add", "--file", "list.csv") < 2_000_000
    assert max(peak("list"), peak("list", "--json")) < 2_500_000
    assert len(mailq("suppress", "list", "--json")) == len(mailq("suppress", "list").splitlines()) - 1 == 10_001
