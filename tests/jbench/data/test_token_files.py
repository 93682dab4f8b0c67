"""Files of token ids, with and without llm.c's header."""

import numpy as np
import pytest

import jbench

GPT2, LLAMA3 = (20240520, 1), (20240801, 7)


def ids(vocabulary):
    return np.r_[np.random.default_rng(0).integers(vocabulary, size=1999), vocabulary - 1]


def shard(folder, tokens, magic, version):
    header = np.zeros(256, "<i4")
    header[:3] = magic, version, len(tokens)
    (folder / "shard.bin").write_bytes(header.tobytes() + tokens.tobytes())
    return folder / "shard.bin"


@pytest.mark.parametrize(
    ("kind", "stored", "vocabulary", "dtype"),
    [(GPT2, "uint16", 300, None), (GPT2, "uint16", 50_257, "uint16"), (LLAMA3, "uint32", 128_256, None)],
)
def test_a_header_is_no_tokens(kind, stored, vocabulary, dtype, tmp_path):
    tokens = ids(vocabulary).astype(stored)
    track = jbench.Track.from_text(shard(tmp_path, tokens, *kind), context=8, dtype=dtype)
    assert track.structure == f"one text of 2,000 tokens, with a vocabulary of {vocabulary:,}"
    np.testing.assert_array_equal(track.generate.rows.x[0], tokens[:8])


@pytest.mark.parametrize(
    ("kind", "dtype", "n_lost_bytes", "cause"),
    [
        (GPT2, "uint32", 0, "holds uint16 and not uint32"),
        (GPT2, None, 10, "2,000 tokens of 2 bytes, but 3,990 bytes follow"),
        ((20240520, 2), None, 0, "version 2"),
        ((20240522, 1), "uint16", 0, "magic number 20240522"),  # questions for HellaSwag
    ],
)
def test_a_header_that_does_not_fit_is_refused(kind, dtype, n_lost_bytes, cause, tmp_path):
    path = shard(tmp_path, ids(300).astype("uint16"), *kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size - n_lost_bytes])
    with pytest.raises(jbench.InputError, match=cause):
        jbench.Track.from_text(path, dtype=dtype)


def test_a_header_inside_an_array_is_refused(tmp_path):
    whole_file = np.fromfile(shard(tmp_path, ids(300).astype("uint16"), *GPT2), "uint16")
    with pytest.raises(jbench.InputError, match="header, which is no tokens"):
        jbench.Track.from_text(whole_file)


@pytest.mark.parametrize(
    ("stored", "vocabulary", "dtype"),
    [
        ("uint32", 300, "uint16"),
        ("uint32", 128_256, "uint16"),
        ("uint64", 50_257, "uint16"),
        ("uint64", 128_256, "int32"),
        ("uint16", 65, "uint8"),
        ("uint16", 8192, "uint8"),
    ],
)
def test_ids_in_a_wider_type_are_refused(stored, vocabulary, dtype, tmp_path):
    ids(vocabulary).astype(stored).tofile(tmp_path / "ids.bin")
    with pytest.raises(jbench.InputError, match=f"Pass dtype='{stored}'"):
        jbench.Track.from_text(tmp_path / "ids.bin", dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "vocabulary"), [("uint8", 2), ("uint8", 256), ("uint16", 4), ("int32", 70_000)]
)
def test_ids_in_the_right_type_are_read(dtype, vocabulary, tmp_path):
    ids(vocabulary).astype(dtype).tofile(tmp_path / "ids.bin")
    track = jbench.Track.from_text(tmp_path / "ids.bin", context=8, dtype=dtype)
    assert len(track.generate.classes) == vocabulary
