SECRETS = {"MAILQ_PUBLIC_URL": "https://shop.test/mail", "MAILQ_SECRET_KEY": "made-up " * 6}


def test_templates_languages_and_ids(project):
    assert "Ran 11 tests" in project.set(MAILQ=SECRETS).manage("test", "shop.features").stderr
