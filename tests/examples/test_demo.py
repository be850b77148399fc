from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_demo_shows_what_arrived_and_ignores_the_user_s_settings(site, smtp, monkeypatch):
    monkeypatch.setenv("MAIL_PORT", str(smtp.port))
    output = site.python(EXAMPLES / "demo.py").stdout
    assert "The job is done. Pending: 0" in output
    assert "zoe@example.com, accounts@example.com, audit@example.com" in output
    for words in ("help@example.com", "Your Larkspur receipt #1042", "receipt-1042.csv", "Total | $84.00"):
        assert words in output
    assert smtp.visits == [] and not (site.home / "mailq.sqlite3").exists()
