import numpy as np
import pyarrow as pa
import pytest

from rainforest.data.vocabulary import UNKNOWN, Vocabulary, count_levels, hashes, sketch


@pytest.mark.parametrize("kind", [pa.large_binary(), pa.int64()])
@pytest.mark.parametrize("seed", range(5))
def test_it_agrees_with_a_set(seed, kind):
    rng = np.random.default_rng(seed)

    def some_levels():
        count = rng.choice([0, 3, 500])
        if kind == pa.int64():
            return list({int(number) << 40 for number in rng.integers(-400, 400, count)})
        return list({bytes(rng.integers(0, 2, rng.integers(0, 19)).astype("u1")) for _ in range(count)})

    known, vocabulary = set(), Vocabulary.of(pa.array([], kind))
    for _ in range(8):
        levels = some_levels()
        known, vocabulary = known | set(levels[1:]), vocabulary.extended(pa.array(levels, kind)[1:])
    vocabulary, ordered, sought = vocabulary.sorted(), sorted(known), some_levels()
    assert vocabulary.levels.to_pylist() == ordered
    expected = [ordered.index(level) if level in known else UNKNOWN for level in sought]
    assert vocabulary.find(pa.array(sought, kind)).tolist() == expected


@pytest.mark.parametrize("count", [0, 1, 4000, 5000, 300_000])
def test_the_count_is_close_and_does_not_depend_on_the_cut(count):
    hashed = hashes(pa.array(np.arange(count)).cast(pa.string()).cast(pa.large_binary()))
    in_two = sketch(np.union1d(sketch(hashed[: count // 2]), sketch(hashed[count // 3 :])))
    assert count_levels(in_two) == count_levels(sketch(hashed)) == pytest.approx(count, rel=0.05 * (count > 4096))
