import asyncio
import threading

import pytest

from mailq.threads import CpuQueue


def test_computing_calls_take_one_thread_for_each_core_and_each_gets_its_own_answer(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    together, running, most = threading.Barrier(3, timeout=10), set(), []

    def inverse(number):
        running.add(number)
        together.wait()
        most.append(len(running))
        running.remove(number)
        return 1 / number

    async def main():
        queue = CpuQueue()
        broken, *others = [queue.run(inverse, number) for number in range(30)]
        assert await asyncio.gather(*others) == [1 / number for number in range(1, 30)]
        with pytest.raises(ZeroDivisionError):
            await broken

    asyncio.run(main())
    assert max(most) == 3
