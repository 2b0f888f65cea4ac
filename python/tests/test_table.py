import asyncio
import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pytest

import kiln

NUMBERS = np.arange(7 * 4 * 3).reshape(7, 4, 3)
RECORDS = np.array(
    [(n, [n, -n], f"é{n}") for n in range(7)], [("α", "<i2"), ("pair", ">f4", 2), ("s", "U3")]
)
MASK = np.arange(7) % 2 == 0
ROWS = [
    3, -7, np.int8(2), np.array(5), [6, 0, 6, -1], [], [[1, 2], [3, 4]], (), ..., None, True, (2,),
    slice(None), slice(5, 1, -2), slice(9, 20), range(1, 4), MASK, MASK.tolist(), np.zeros(7, bool),
    np.arange(7)[::-2], np.array([1, 2], ">u2"), np.array([6], np.uint64), np.zeros((0, 2), int),
    np.asfortranarray([[1, 2, 3], [4, 5, 6]]),
]  # fmt: skip
DEEPER = [
    (2, 1), (2, 1, 0), ([1, 2], [3, 0]), ([[1], [2]], [3, 0]), ([1, 2], slice(1, 3)), (slice(1, 4), [0, 2]),
    (1, slice(None), [0, 2]), (..., 0), (None, 2), (MASK, 1), NUMBERS[..., 0] % 5 == 0, NUMBERS % 2 == 0,
]  # fmt: skip


def table_of(array, **options):
    np.save("table.npy", array)
    return kiln.Table("table.npy", **options)


def assert_same(found, expected):
    assert (type(found), found.dtype, found.shape) == (
        type(expected),
        expected.dtype,
        expected.shape,
    )
    assert np.array_equal(found, expected)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    "options", [{}, {"mode": "direct"}, {"mode": "direct", "pread": True, "cache": "1MiB"}]
)
@pytest.mark.parametrize(
    "array",
    [NUMBERS, np.asfortranarray(NUMBERS, ">f4"), NUMBERS[:, 0, 0].astype("f2"), NUMBERS[:, :0], RECORDS,
     NUMBERS.astype("M8[s]"), NUMBERS > 9],
)  # fmt: skip
def test_any_index_gives_what_numpy_gives(array, options):
    table = table_of(array, **options)
    assert (table.shape, table.dtype, len(table)) == (array.shape, array.dtype, 7)
    deeper = DEEPER if array.shape == NUMBERS.shape else ["pair", "s"] if array.dtype.names else []
    for index in ROWS + deeper:
        assert_same(table[index], array[index])
        assert_same(table.read_async(index).result(), array[index])
    assert_same(np.asarray(table), array)


def test_rows_are_the_engines_memory_and_outlive_their_table():
    table = table_of(np.arange(1 << 20).reshape(-1, 64))
    first = table[np.arange(10_000)]
    shared = np.from_dlpack(first)
    first[0, 0] = -1
    assert not first.flags.owndata and shared[0, 0] == -1
    del first
    assert table[np.arange(10_000)[::-1]][-1, 0] == 0
    del table
    assert np.array_equal(shared.ravel()[1:], np.arange(1, 640_000))


def test_a_future_keeps_its_indices_and_can_be_awaited():
    table, index = table_of(NUMBERS, mode="direct"), np.array([1, 2])
    pending = table.read_async(index)
    index[:] = 0

    async def main():
        return await asyncio.wrap_future(pending)

    assert_same(asyncio.run(main()), NUMBERS[[1, 2]])
    assert isinstance(table.read_async([7]).exception(), kiln.OutOfRangeError)


def test_the_cache_keeps_hot_rows_within_its_budget_and_follows_the_file():
    array = np.arange(4000 * 256, dtype=np.int32).reshape(4000, 256)
    table, hot = table_of(array, mode="direct", cache=array.nbytes // 10), np.arange(100)
    table[hot], table[hot]
    assert (table.stats.rows, table.stats.cache_hits) == (200, 100)
    table[100:]
    before = table.stats
    assert_same(table[hot], array[hot])
    assert (table.stats.cache_hits, table.stats.requests) == (
        before.cache_hits + 100,
        before.requests,
    )
    table[:]
    assert table.stats.cache_hits - before.cache_hits <= 100 + 400

    with open("table.npy", "r+b") as file:
        np.save(file, -array)
    os.utime("table.npy", (1, 1))
    assert_same(table[hot], -array[hot])


def total(table, index):
    return int(table[index].sum() + table.read_async(index).result().sum())


def test_a_table_works_after_spawn_and_pickling():
    table = table_of(NUMBERS, mode="direct", cache=4096)
    os.chdir("/")
    assert "O_DIRECT" in pickle.loads(pickle.dumps(table)).engine
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(table.__getitem__, [[1, 2]]).sum() == NUMBERS[[1, 2]].sum()
    pickled = pickle.dumps(table)
    np.save(table.path, NUMBERS[1:])
    with pytest.raises(kiln.BadInputError, match="has changed"):
        pickle.loads(pickled)


@pytest.mark.parametrize("pread", [False, True])
def test_a_table_works_after_a_fork_in_the_middle_of_reads(pread):
    array = np.arange(1 << 21).reshape(-1, 64)
    table, index = (
        table_of(array, mode="direct", pread=pread, gap=0, cache="1MiB"),
        np.arange(0, len(array), 9),
    )
    os.remove("table.npy")
    for _ in range(10):
        pending = table.read_async(index)
        if (child := os.fork()) == 0:
            try:
                os._exit(int(total(table, index) != 2 * array[index].sum()))
            finally:
                os._exit(2)
        assert_same(pending.result(), array[index])
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("index", "words"),
    [
        ([0, 7], "7 at position 1 is out of range"),
        (-8, "-8"),
        (np.array([2**64 - 1], np.uint64), str(2**64 - 1)),
        (2**70, "integers"),
        (np.array([1.0]), "float64"),
        ("a", "integers"),
        (np.ones(6, bool), "mask"),
    ],
)
def test_a_bad_index_is_an_index_error(index, words):
    with pytest.raises(IndexError, match=words) as raised:
        table_of(NUMBERS)[index]
    assert isinstance(raised.value, kiln.BadInputError)


@pytest.mark.parametrize("mode", ["auto", "direct", "cached"])
def test_a_table_that_shrinks_raises(mode):
    table = table_of(np.ones((1000, 1024), np.float32), mode=mode, cache="8MiB")
    table[:]
    os.truncate("table.npy", 8192)
    with pytest.raises(kiln.BadInputError, match="truncated"):
        table[[999]]


def test_a_file_or_an_option_that_will_not_do_is_named():
    np.save("objects.npy", np.array([{}]))
    np.save("scalar.npy", 1)
    np.save("table.npy", NUMBERS)
    Path("text.npy").write_text("1,2,3")
    for name in ["missing.npy", "objects.npy", "scalar.npy", "text.npy"]:
        with pytest.raises(kiln.BadInputError, match=name):
            kiln.Table(name)
    for options in [{"mode": "fast"}, {"cache": -1}, {"gap": "wide"}]:
        with pytest.raises(kiln.BadInputError, match=next(iter(options))):
            kiln.Table("table.npy", **options)
