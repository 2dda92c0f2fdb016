"""Replays each reader's corpus, and seeded damage to it."""

import random

import pytest

import corpus
import extremes


def damaged(data, numbers):
    start = numbers.randrange(len(data))
    patch = numbers.choice([b"", b"\0", b"\xff" * 9 + b"\1", b"-1", b"9" * 20, numbers.randbytes(1)])
    return data[:start] + patch + data[start + numbers.choice([1, 1, len(patch), len(data)]) :]


@pytest.mark.parametrize("reader", corpus.SEEDS)
def test_no_input_breaks_a_reader(cameo_binary, reader, tmp_path):
    inputs, numbers = corpus.prepare(reader, tmp_path), random.Random(0)
    seeds = [path.read_bytes() for path in sorted(inputs.iterdir())]
    for number in range(500):
        (inputs / str(number)).write_bytes(damaged(numbers.choice(seeds), numbers))
    files = sorted(inputs.iterdir())
    process = corpus.run(cameo_binary.with_name("fuzz"), reader, tmp_path, *files, capture_output=True)
    assert process.returncode == 0, process.stderr[-3000:].decode(errors="replace")
    assert process.stderr.count(b"Running: ") == len(files)


def test_no_extreme_number_breaks_a_model(cameo_binary, tmp_path):
    assert list(extremes.failures(cameo_binary.with_name("fuzz"), tmp_path, range(1000))) == []
