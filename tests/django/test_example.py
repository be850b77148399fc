import re
import shutil
import urllib.parse
import urllib.request
from pathlib import Path

from tests.support.programs import free_port
from tests.support.waiting import wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "django_app"


def test_the_example_delivers_and_passes_its_own_test(site, smtp):
    shutil.copytree(EXAMPLE, site.home, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.sqlite3*", ".env"))
    tested = site.python("manage.py", "test").stderr
    assert "Ran 1 test" in tested and "mailq.W001" not in tested
    site.python("manage.py", "migrate")
    address = f"127.0.0.1:{free_port()}"
    site.start_python("manage.py", "runserver", address, "--noreload")
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())

    def page(form=None):
        try:
            with browser.open(f"http://{address}/", form and urllib.parse.urlencode(form).encode()) as response:
                return response.read().decode()
        except OSError:
            return ""

    token = re.search(r'csrfmiddlewaretoken" value="(\w+)"', wait_until(page))[1]
    form = {"username": "ann", "email": "ann@example.org", "password1": "pw", "password2": "pw"}
    assert page(form | {"csrfmiddlewaretoken": token}) == "Check your inbox."
    site.python("manage.py", "mailq", "worker", "--drain")
    assert sorted(arrival.message["Subject"] for arrival in smtp.arrivals) == ["How is it going?", "Welcome"]
    assert {arrival.sender for arrival in smtp.arrivals} == {"app@sender.test"}
