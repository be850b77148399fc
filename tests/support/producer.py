"""A script that queues live0@, live1@, ... through outages until the file `enough` exists, then prints how many."""

PRODUCER = """
import contextlib, os, time
from mailq import Mail, StoreError
n = 0
while not os.path.exists("enough"):
    with contextlib.suppress(StoreError):
        Mail.to(f"live{n}@example.org").text("Hello").queue(key=str(n))
        n += 1
    time.sleep(0.01)
print(n)
"""
