"""The rights that docs/stores.md and docs/redis.md grant are enough for batches and for kept mail."""

import re

import mailq
from mailq import Mail, Queue
from tests.support.manual import ROOT, blocks
from tests.support.servers import PASSWORD


def send_a_kept_batch(site, smtp, url):
    site.set(QUEUE_URL=url, MAIL_KEEP_CONTENT="1d")
    mail = Mail.to("ann@example.com").text("Hello").attach(b"data", name="a.txt").metadata(order=7)
    (job_id,) = Mail.queue_many([mail], batch="news")
    Queue.work_all()
    Mail.resend(job_id)
    Queue.work_all()
    assert Queue.batch("news").counts()["done"] == 1
    Queue.batch("news").delete()
    assert smtp.recipients == ["ann@example.com"] * 2
    mailq.configure()


def test_the_grant_for_postgresql(site, smtp, postgres_server, postgres_url):
    site.set(QUEUE_URL=postgres_url)
    Queue.pending_count()
    database = postgres_url.rpartition("/")[2]
    user, (grant,) = f"app_of_{database}", blocks(ROOT / "docs/stores.md", "sql")
    password = PASSWORD.replace("'", "''")
    postgres_server.sql(f"CREATE USER {user} PASSWORD '{password}'; {grant.replace('TO app', f'TO {user}')}", database)
    send_a_kept_batch(site, smtp, postgres_server.url(database, user))


def test_the_acl_for_redis(site, smtp, redis_server):
    (command,) = re.findall(r"^ACL .*", (ROOT / "docs/redis.md").read_text(), re.M)
    redis_server.client().execute_command(*command.split())
    send_a_kept_batch(site, smtp, redis_server.url.replace("//", "//mailq:PASSWORD@"))
