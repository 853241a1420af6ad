"""Each string kernel against its definition, written out by brute force."""

import math
import re
from collections import Counter
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rdkit import Chem, DataStructs
from rdkit.Chem import Descriptors, rdFingerprintGenerator
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer

from kernevo import InputError, parse_kernel
from kernevo.kernels.atoms import ATOMS
from kernevo.kernels.reading import reader_for
from kernevo.kernels.string_atoms import StringAtom
from kernevo.strings import molecules, products
from kernevo.strings.amino_acids import AMINO_ACIDS, blosum62
from kernevo.strings.hashing import run_counts
from kernevo.svm import hashed_leaves
from kernevo.svm.gram import gram_on

TEXTS = ["the cat sat on the mat", "the cat, the dog!", "don't sit", "a", "猫が好きです", "犬が好き", "mat the on sat"]
DNA = ["ACGTTGCAAT", "ATTGCAACGT", "ACGNTGCAATTT", "AAAAAAAA", "GATTACAGATTACA", "TGCATGCA"]
PROTEINS = ["MKVLAAGIW", "MRILSAGVF", "MKVLAAGIY", "WWWWPPPPC", "AGIWMKVLA"]
MOLECULES = ["CCO", "CCCCCCO", "c1ccccc1O", "C[C@H](N)C(=O)O", "C[C@@H](N)C(=O)O", "CC(=O)Oc1ccccc1C(=O)O", "ClCCl"]


def cosine(features_of):
    def similarity(a, b):
        x, z = ({key: 1 + math.log(count) for key, count in Counter(features_of(cell)).items()} for cell in (a, b))
        return sum(x[key] * z.get(key, 0) for key in x) / math.hypot(*x.values()) / math.hypot(*z.values())

    return similarity


def runs(items, lengths):
    return [tuple(items[start : start + n]) for n in lengths for start in range(len(items) - n + 1)]


def words(text):
    return re.findall(r"[\w']+|\S", text)


def gapped(sequence, k, gaps):
    """Each choice of k letters that spans at most k + gaps, with dots for those skipped."""
    for places in combinations(range(len(sequence)), k):
        if places[-1] - places[0] < k + gaps:
            yield "".join(sequence[p] if p in places else "." for p in range(places[0], places[-1] + 1))


def on_both_strands(kmers):
    return [min(kmer, kmer[::-1].translate(str.maketrans("ACGT", "TGCA"))) for kmer in kmers if "N" not in kmer]


def tanimoto(generator):
    def similarity(a, b):
        prints = [generator.GetSparseCountFingerprint(Chem.MolFromSmiles(smiles)) for smiles in (a, b)]
        return DataStructs.TanimotoSimilarity(*prints)

    return similarity


def blosum_distance(a, b):
    scores = blosum62()
    pairs = [(AMINO_ACIDS.index(x), AMINO_ACIDS.index(z)) for x, z in zip(a, b, strict=True)]
    return sum(scores[x, x] + scores[z, z] - 2 * scores[x, z] for x, z in pairs)


morgan = rdFingerprintGenerator.GetMorganGenerator
by_role = rdFingerprintGenerator.GetMorganFeatureAtomInvGen()
to_groups = str.maketrans("VIMTYWDNQR", "LLLSFFEEEK")
DEFINITIONS = {
    "words(s, n=1)": (TEXTS, cosine(words)),
    "words(s, n=3)": (TEXTS, cosine(lambda text: runs(["start of text", *words(text)], (1, 2, 3)))),
    "words(s, n=1, gamma=0.7)": (TEXTS, lambda a, b: math.exp(-0.7 * (1 - cosine(words)(a, b)))),
    "chars(s, n=4)": (TEXTS, cosine(lambda text: runs(f" {text} ", (2, 3, 4)))),
    "morgan(s, radius=2)": (MOLECULES, tanimoto(morgan(radius=2, includeChirality=True))),
    "pharmacophore(s, radius=1)": (MOLECULES, tanimoto(morgan(radius=1, atomInvariantsGenerator=by_role))),
    "atom_pairs(s)": (MOLECULES, tanimoto(rdFingerprintGenerator.GetAtomPairGenerator())),
    "spectrum(s, k=3)": (DNA, cosine(lambda sequence: runs(sequence, (3,)))),
    "spectrum(s, k=3, gaps=2)": (PROTEINS, cosine(lambda sequence: gapped(sequence, 3, 2))),
    "spectrum(s, k=4, gaps=2, strands=2)": (DNA, cosine(lambda sequence: on_both_strands(gapped(sequence, 4, 2)))),
    "group_spectrum(s, k=2, gaps=1)": (PROTEINS, cosine(lambda sequence: gapped(sequence.translate(to_groups), 2, 1))),
    "positions(s, gamma=0.3)": (
        DNA,
        lambda a, b: math.exp(-0.3 * (sum(x != z for x, z in zip(a, b, strict=False)) + abs(len(a) - len(b)) / 2)),
    ),
    "blosum(s, gamma=0.02)": (PROTEINS, lambda a, b: math.exp(-0.02 * blosum_distance(a, b))),
}


def frame(cells):
    return pl.DataFrame({"s": cells}, schema={"s": pl.String})


def engine_gram(kernel, table):
    program = gram_on(kernel, reader_for(kernel.spaces, table)(table)).program
    return program.scale * program.rows(np.arange(len(table)))


def test_every_string_kernel_has_a_definition():
    names = {name for name, kind in ATOMS.items() if issubclass(kind, StringAtom)}
    assert names == {"descriptors", "embedding", *(formula.partition("(")[0] for formula in DEFINITIONS)}


@pytest.mark.parametrize("formula", DEFINITIONS)
def test_every_path_matches_the_definition(formula, monkeypatch):
    cells, definition = DEFINITIONS[formula]
    kernel = parse_kernel(formula)
    expected = np.array([[definition(a, b) for b in cells] for a in cells])
    assert parse_kernel(str(kernel)) == kernel
    np.testing.assert_allclose(kernel(frame(cells[:2]), frame(cells)), expected[:2], atol=1e-10)
    monkeypatch.setattr(products, "_TILE_ROWS", 3)
    np.testing.assert_allclose(engine_gram(kernel, frame(cells)), expected, atol=1e-5)
    monkeypatch.setattr(hashed_leaves, "WHOLE_ROWS", 0)
    np.testing.assert_allclose(engine_gram(kernel, frame(cells)), expected, atol=1e-5)


def test_blosum62_has_its_published_scores():
    scores = dict(zip(((a, b) for a in AMINO_ACIDS for b in AMINO_ACIDS), blosum62().ravel(), strict=True))
    assert [scores[tuple(pair)] for pair in ("WW", "CC", "IV", "VI", "DL", "FY")] == [11, 9, 3, 3, -4, 3]


@given(st.lists(st.text(), min_size=1, max_size=4), st.booleans())
def test_runs_have_scikit_learns_ids_and_counts(cells, of_words):
    """Model files hold these ids."""
    texts = [" ".join(cell.split()) for cell in cells]
    options = {"token_pattern": r"\S+"} if of_words else {"analyzer": "char"}
    hasher = HashingVectorizer(
        n_features=2**31 - 1, alternate_sign=False, norm=None, lowercase=False, ngram_range=(2, 4), **options
    )
    for found, expected in zip(run_counts(texts, range(2, 5), of_words), hasher.transform(texts), strict=True):
        assert (found.ids.tolist(), found.values.tolist()) == (expected.indices.tolist(), expected.data.tolist())


def test_idf_is_scikit_learns():
    cells = ["red fox", "red red hen", "old hen", "fox and hen", "an old red barn"]
    rows = TfidfVectorizer(sublinear_tf=True).fit_transform(cells).toarray()
    fitted = parse_kernel("words(s, n=1, view=idf)").fit(frame(cells))
    np.testing.assert_allclose(fitted(frame(cells)), rows @ rows.T, atol=1e-12)
    np.testing.assert_allclose(fitted(frame(["unheard of"])), 1)


def test_descriptors_are_rdkits_under_matern_and_a_missing_molecule_is_their_mean():
    found = [Descriptors.CalcMolDescriptors(Chem.MolFromSmiles(smiles)) for smiles in MOLECULES]
    names = [name for name in found[0] if name in molecules._DESCRIPTORS or name.startswith("fr_")]
    rows = np.array([[values[name] for name in names] for values in found])
    assert rows.shape[1] == 152
    plain = parse_kernel("matern(gamma=0.8, view=standard)").fit(rows)
    fitted = parse_kernel("descriptors(s, gamma=0.8)").fit(frame(MOLECULES))
    expected = plain(np.vstack([rows, rows.mean(axis=0)]))
    np.testing.assert_allclose(fitted(frame([*MOLECULES, None])), expected, atol=1e-6)


CELLS = {
    "text": st.text("ab c,É猫", max_size=12),
    "sequence": st.text("ACGTW", max_size=12),
    "smiles": st.lists(st.sampled_from(["C", "N", "O", "c1ccccc1", "C(=O)", "C(F)(F)"]), max_size=5).map("".join),
}


@pytest.mark.parametrize("formula", [*DEFINITIONS, "descriptors(s, view=rank)", "chars(s, gamma=3, view=idf)"])
@settings(max_examples=12)
@given(data=st.data())
def test_positive_semi_definite_with_a_unit_diagonal(formula, data):
    kernel = parse_kernel(formula)
    table = frame(data.draw(st.lists(CELLS[kernel.feature_map.kind], min_size=1, max_size=10)))
    gram = kernel.fit(table)(table)
    np.testing.assert_allclose(gram, gram.T, atol=1e-9)
    np.testing.assert_allclose(gram.diagonal(), 1, atol=1e-9)
    assert np.linalg.eigvalsh(gram).min() > -1e-9


@pytest.mark.parametrize(
    ("formula", "first", "second"),
    [
        ("words(s) * chars(s)", "Don’t  ST\u00adOP\u200b – café", "don't stop -\ncafe\u0301"),
        ("morgan(s) * atom_pairs(s)", "OC1=CC=CC=C1", "c1ccccc1O"),
        ("spectrum(s, k=4, gaps=2, strands=2)", "aacg tcaggt", "ACCTGACGTT"),
    ],
)
def test_other_spellings_are_the_same(formula, first, second):
    assert parse_kernel(formula)(frame([first]), frame([second])) == pytest.approx(1)


def test_the_gradient_matches_finite_differences():
    kernel = parse_kernel("0.5 * spectrum(s, k=2, gamma=0.7) * positions(s, gamma=0.2) + 2 * spectrum(s)")
    table = frame(DNA)
    steps = 1e-6 * np.eye(len(kernel.theta))
    changes = [kernel.with_theta(kernel.theta + step)(table) - kernel(table) for step in steps]
    np.testing.assert_allclose(kernel.gradient(table), np.dstack(changes) / 1e-6, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("words()", "on one column"),
        ("words(a, b)", "on one column"),
        ("words(a, n=2.5)", "whole number from 1 to 4"),
        ("spectrum(a, k=40)", "whole number from 1 to 10"),
        ("morgan(a, view=idf)", "view cannot be set in morgan"),
        ("words(a, metric=weights)", "metric cannot be set in words"),
        ("rbf(a, view=idf)", "view must be one of"),
    ],
)
def test_bad_settings(formula, message):
    with pytest.raises(InputError, match=message):
        parse_kernel(formula)
