import threading
import time

from clipfeed.storage.parallel import map_in_order


def test_slow_items_go_to_threads_and_keep_their_order():
    def slow(item):
        time.sleep(0.03 if item < 5 else 0.001 * (item % 3))
        return item, threading.current_thread()

    items, threads = zip(*map_in_order(slow, range(200)), strict=True)
    assert items == tuple(range(200)) and len(set(threads)) > 2
