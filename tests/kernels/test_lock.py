import time
from concurrent.futures import ThreadPoolExecutor

from sapwood.kernels.lock import Lock


def test_threads_take_turns_and_may_enter_twice():
    lock, counter = Lock(), [0]

    def add(_):
        for _ in range(300):
            with lock, lock:
                seen = counter[0]
                time.sleep(0)
                counter[0] = seen + 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    assert counter == [1200]
