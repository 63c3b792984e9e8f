import io
import os
import pickle
import struct
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ivkit.errors import InputError
from ivkit.pipeline.formats.archive import nest, read_arrays, unnest, write_arrays
from ivkit.pipeline.formats.backends import StoredBackend, read_backend, write_backend
from ivkit.pipeline.formats.kaldi import read_matrix
from ivkit.pipeline.formats.kaldi_plda import write_kaldi_plda
from ivkit.pipeline.formats.vectors import Vectors, check_output, read_vectors, write_vectors
from ivkit.plda import Backend

NAMED = Vectors(["=é/1.wav", "007", "a,b"], np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32), "abc")


class Trap:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_archive_round_trip_is_exact_and_repeatable(tmp_path):
    arrays = {**nest("part", {"matrix": np.eye(3)[::-1].T, "none": np.empty((0, 2))}), "text": np.array("")}
    for name in ("first", "second"):
        write_arrays(tmp_path / name, "model", arrays)
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    read = read_arrays(tmp_path / "first", ("backend", "model"))
    assert read.keys() == arrays.keys()
    assert_array_equal(unnest("part", read)["matrix"], arrays["part/matrix"])


def test_archive_of_another_kind_version_or_origin_is_named(tmp_path):
    path = tmp_path / "file.npz"
    for arrays, message in [
        ({"ivkit_kind": "vectors"}, "a 'vectors' file, where a 'model'"),
        ({"ivkit_kind": "model", "ivkit_version": 99}, "version 99"),
        ({"x": 1}, "did not write"),
    ]:
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read_arrays(path, "model")


def test_pickles_and_commands_are_never_run(tmp_path):
    sprung = tmp_path / "sprung"
    np.savez(tmp_path / "v.npz", ids=np.array([Trap(sprung)]), vectors=np.ones((1, 2)))
    (tmp_path / "v.ark").write_bytes(b"a PKL" + pickle.dumps(Trap(sprung)))
    (tmp_path / "v.scp").write_text(f"a touch {sprung} |\n")
    for name, message in [("v.npz", "pickled"), ("v.ark", "pickles"), ("v.scp", "v.scp:1: .* never run")]:
        with pytest.raises(InputError, match=message):
            read_vectors(tmp_path / name)
    assert not sprung.exists()


def test_absurd_sizes_are_named_before_allocating(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)})
    with zipfile.ZipFile(tmp_path / "shape.npz", "w") as archive:
        archive.writestr("vectors.npy", header.getvalue())
    np.savez_compressed(tmp_path / "zeros.npz", vectors=np.zeros(70 << 20, np.uint8))
    (tmp_path / "v.ark").write_bytes(b"a \0BDM " + struct.pack("<bibi", 4, 2**31 - 1, 4, 2**31 - 1))
    for name, message in [("shape.npz", "claims the shape"), ("zeros.npz", "claims 1 arrays"), ("v.ark", "0 remain")]:
        with pytest.raises(InputError, match=message):
            read_vectors(tmp_path / name)


@pytest.mark.parametrize("suffix", [".npz", ".ark", ".scp", ".csv", ".TSV"])
def test_vectors_survive_a_round_trip(tmp_path, suffix):
    write_vectors(tmp_path / f"my vectors{suffix}", NAMED)
    read = read_vectors(tmp_path / f"my vectors{suffix}")
    assert (read.ids, read.fingerprint) == (NAMED.ids, "abc" if suffix == ".npz" else None)
    assert_array_equal(read.vectors.astype(np.float32), NAMED.vectors)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("v.csv", "a,1.5,-2e-1\nb,3,4"),
        ("v.csv", '\ufeffEmbeddings, June,\r\n\r\nID,V1,V2\r\n"a", 1.5,-0.2,\r\n,,\r\nb,3,4\r\n'),
        ("v.csv", ",0,1\na,1.5,-0.2\nb,3,4\n"),
        ("v.csv", "sep=;\nid;x;y\na;1,5;-0,2\nb;3;4\n"),
        ("v.csv", "a\t1.5\t-0.2\nb\t3\t4\n"),
        ("v.txt", "a  [ 1.5 -0.2 ]\nb  [ 3 4 ]\n"),
        ("v.txt", "a 1.5  -0.2 \nb 3 4\n"),
        ("v.txt", "id,x1,x2\na,1.5,-0.2\nb,3,4\n"),
        ("v.ark", "\ufeffa  [ 1.5 -0.2 ]\r\n\r\nb\t[\n 3 4 ]\n"),
    ],
)
def test_vectors_as_other_programs_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    read = read_vectors(tmp_path / name)
    assert (read.ids, read.vectors.tolist()) == (["a", "b"], [[1.5, -0.2], [3, 4]])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.csv", "a,1.5,2\nb,nan,4\n", "'b' holds NaN"),
        ("v.csv", "a,1.5,2\na,3,4\n", "'a' is repeated"),
        ("v.csv", "a,1.5,2\nb,3\n", "v.csv:2: 'b' has 1 values"),
        ("v.csv", "a,1.5,,2\n", "v.csv:1: '' is not a number"),
        ("v.csv", "a,1.5,2\n,3,4\n", "number 2 has no identifier"),
        ("v.csv", "id,speaker,v1,v2\na,19,1.5,2\n", "column 'speaker'"),
        ("v.csv", "0.5,1.5,2\n-0.25,3,4\n", "first column holds values"),
        ("v.csv", "", "no vectors"),
        ("v.ark", "a [ 1 2 ]\nb [ 3 ]\n", "'b' has 1 dimensions, but 'a' has 2"),
        ("v.ark", "a [\n 1 2\n 3 4 ]\n", "not frame features"),
        ("v.scp", "a gone.ark:2\n", "v.scp:1: cannot read .*gone.ark"),
        ("v.pt", "", "must end in .npz"),
        ("v.npy", "", "not an .npy file"),
        ("v.txt", "m t target\n", "no vectors"),
    ],
)
def test_bad_vectors_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / name)


def test_users_npz_with_numeric_ids_opens_and_wrong_arrays_are_named(tmp_path):
    path = tmp_path / "v.npz"
    np.savez_compressed(path, ids=[5, 6], vectors=np.eye(2, dtype=np.float16))
    assert read_vectors(path).ids == ["5", "6"]
    for arrays, message in [({"x": [1]}, "found 'x'"), ({"ids": ["a"], "vectors": np.eye(2)}, "1 identifiers")]:
        np.savez(path, **arrays)
        with pytest.raises(InputError, match=message):
            read_vectors(path)


@pytest.mark.parametrize("shape", [(3, 4), (3, 1, 4), (1, 3, 4), (3, 4, 1)])
@pytest.mark.parametrize("layout", ["v.npz", "other names.npz", "a key each.npz", "v.npy", "folder", "v.scp"])
def test_vectors_as_numpy_users_save_them(tmp_path, layout, shape):
    ids, matrix, path = ["a.1", "é/b.wav", "é/c"], NAMED.vectors.reshape(shape), tmp_path / layout
    single = dict(zip(ids, matrix if len(matrix) == 3 else matrix[0], strict=True))
    np.savez(tmp_path / "v.npz", ids=ids, vectors=matrix)
    np.savez(tmp_path / "other names.npz", embeddings=matrix, keys=ids)
    np.savez(tmp_path / "a key each.npz", **single)
    np.save(tmp_path / "v.npy", np.asfortranarray(matrix))
    (tmp_path / "v.ids").write_text("".join(f"{name} speaker\n" for name in ids), encoding="utf-8")
    (tmp_path / "folder/é").mkdir(parents=True)
    (tmp_path / "folder/._a.npy").write_bytes(b"stray")
    for name, vector in single.items():
        np.save(tmp_path / f"folder/{name}.npy", vector)
    (tmp_path / "v.scp").write_text("".join(f"{name} folder/{name}.npy\n" for name in ids), encoding="utf-8")
    read = read_vectors(path)
    assert read.ids == ids
    assert_array_equal(read.vectors, NAMED.vectors)


def test_npy_rows_without_names_are_numbered_and_too_few_names_are_refused(tmp_path):
    np.save(tmp_path / "v.npy", NAMED.vectors)
    assert read_vectors(tmp_path / "v.npy").ids == ["0", "1", "2"]
    with pytest.raises(InputError, match="not frame features"):
        read_vectors(tmp_path)
    (tmp_path / "v.txt").write_text("a\nb\n")
    with pytest.raises(InputError, match="2 names for the 3 rows"):
        read_vectors(tmp_path / "v.npy")


@pytest.mark.parametrize("name", ["v.ark", "v.scp"])
def test_archive_is_read_whole_across_mappings(tmp_path, monkeypatch, name):
    monkeypatch.setattr("ivkit.pipeline.formats.kaldi_vectors.ENTRIES_PER_MAP", 2)
    write_vectors(tmp_path / "v.scp", NAMED)
    assert_array_equal(read_vectors(tmp_path / name).vectors, NAMED.vectors)


def test_scp_keeps_its_order_and_finds_an_archive_beside_it(tmp_path):
    (tmp_path / "v.ark").write_text("a [ 1 2 ]\nb [ 3 4 ]\n")
    (tmp_path / "v.scp").write_text("b v.ark:12\na v.ark:2\n")
    read = read_vectors(tmp_path / "v.scp")
    assert (read.ids, read.vectors.tolist()) == (["b", "a"], [[3, 4], [1, 2]])
    (tmp_path / "v.scp").write_text("b v.ark:12[1:1]\n")
    assert read_vectors(tmp_path / "v.scp").vectors.tolist() == [[4]]


def test_writing_refuses_what_would_lose_data(tmp_path):
    with pytest.raises(InputError, match="white space"):
        write_vectors(tmp_path / "v.ark", Vectors(["a b"], np.ones((1, 2))))
    write_vectors(tmp_path / "v.ark", NAMED)
    with pytest.raises(InputError, match="would replace"):
        check_output(tmp_path / "v.scp")


MODELS = ("backend", "plda", "mean.vec", "transform.mat", "ivkit-kaldi.json")
COMPRESSED = b"\0BCM " + struct.pack("<ffii4H5B", -1, 65535, 5, 1, 0, 64, 320, 383, 0, 32, 64, 128, 255)


def test_compressed_matrix_and_row_range(tmp_path):
    (tmp_path / "f.ark").write_bytes(b"a " + COMPRESSED)
    assert_allclose(read_matrix(f"{tmp_path}/f.ark:2")[:, 0], [-1, 31, 63, 191, 382])
    assert_allclose(read_matrix(f"{tmp_path}/f.ark:2[1:2]")[:, 0], [31, 63])


@pytest.mark.parametrize("name", [*("v.npz", "v.ark", "v.scp", "v.csv", "text.txt", "rows.npy", "matrix"), *MODELS])
def test_damaged_files_give_only_named_errors(tmp_path, name):
    rng, path = np.random.default_rng(0), tmp_path / name
    backend = Backend().fit(rng.normal(size=(20, 3)), np.arange(20) % 5).trained_
    write_kaldi_plda(tmp_path, backend)
    write_backend(tmp_path / "backend", StoredBackend(backend))
    (tmp_path / "matrix").write_bytes(COMPRESSED)
    (tmp_path / "text.txt").write_text("a [ 1 2 ]\nb [ 3 4 ]\n")
    np.save(tmp_path / "rows.npy", NAMED.vectors)
    if name.startswith("v."):
        write_vectors(path, NAMED)

    def use():
        if name in MODELS:
            return read_backend(path if name in MODELS[:2] else tmp_path).backend.score_matrix(np.eye(3), np.eye(3))
        return read_matrix(str(path)) if name == "matrix" else read_vectors(path).vectors

    whole, refused = path.read_bytes(), 0
    for _ in range(int(os.environ.get("IVKIT_FUZZ_ROUNDS", 150))):
        data, at = bytearray(whole), rng.integers(len(whole))
        damage = [(len(data), b""), (at + 1, rng.bytes(1)), (at + 4, b"\xff\xff\xff\x7f"), (at, rng.bytes(3))]
        end, replacement = damage[rng.integers(4)]
        data[at:end] = replacement
        path.write_bytes(data)
        try:
            assert np.isfinite(use()).all()
        except InputError:
            refused += 1
    assert refused > 20 or name.endswith(".json")  # Without its record, the folder counts as Kaldi's own.


def test_third_party_archive_and_model_open(data):
    named = read_vectors(data / "formats/xvectors.ark")
    assert named.vectors.shape == (1025, 256)
    backend = read_backend(data / "formats/kaldi.plda").backend
    scores = backend.score_matrix(named.vectors[:20, :128], named.vectors[:20, :128])
    assert (scores.argmax(axis=1) == np.arange(20)).all()
