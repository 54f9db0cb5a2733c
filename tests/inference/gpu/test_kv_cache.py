import random

import numpy as np

from trunkline.inference.gpu.kv_cache import PageAllocator


def test_streams_that_outgrow_a_full_cache_all_finish_and_never_share_a_page():
    rng = random.Random(0)
    tables = np.zeros((9, 10), np.int32)
    pages = PageAllocator(20, 4, tables)
    lengths = {slot: 0 for slot in range(1, 9) if pages.admit(slot, 4)}
    assert len(lengths) == 8
    waits = 0
    for _ in range(5000):
        if not lengths:
            break
        slot = rng.choice(list(lengths))
        if not pages.grow(slot, lengths[slot] + 4):
            waits += 1
            continue
        lengths[slot] += 4
        in_use = tables[tables > 0]
        assert len(set(in_use)) == len(in_use) == sum(lengths.values()) // 4
        if lengths[slot] == 40:
            pages.release(slot)
            del lengths[slot]
    assert waits and not lengths
    assert pages.free == 19


def test_a_stream_that_would_crowd_the_others_is_admitted_later():
    pages = PageAllocator(20, 4, np.zeros((3, 10), np.int32))
    assert pages.admit(1, 24)
    assert not pages.admit(2, 24)
    pages.release(1)
    assert pages.admit(2, 24)
