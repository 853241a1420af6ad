"""The usual model for text, for molecules and for sequences. Each takes the frame, its string columns and the task."""

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer

from protocol import preprocessor

FINGERPRINT_BITS = 2048
SLOW_DESCRIPTORS = ("EState", "BCUT", "Ipc", "qed", "Bertz", "Balaban", "Chi", "FpDensity", "SPS", "fr_")


def tuned_linear(classify):
    if classify:
        return GridSearchCV(LogisticRegression(max_iter=1000), {"C": [1, 10, 100, 1000]}, scoring="neg_log_loss", cv=3)
    return GridSearchCV(Ridge(), {"alpha": [0.01, 0.1, 1, 10]}, scoring="neg_mean_squared_error", cv=3)


def without_gaps(cells):
    return cells.fillna("")


def text_peer(X, columns, classify):
    def grams():
        words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
        characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
        return make_pipeline(FunctionTransformer(without_gaps), make_union(words, characters))

    parts = [(grams(), name) for name in columns]
    if others := [name for name in X if name not in columns]:
        parts.append((preprocessor(X[others]), others))
    return make_pipeline(make_column_transformer(*parts, sparse_threshold=1), tuned_linear(classify))


def counts_and_descriptors(frame):
    from rdkit import Chem, rdBase
    from rdkit.Chem import Descriptors, rdFingerprintGenerator

    generator = rdFingerprintGenerator.GetMorganGenerator(radius=2, fpSize=FINGERPRINT_BITS)
    quick = [each for name, each in Descriptors.descList if not any(part in name for part in SLOW_DESCRIPTORS)]
    rows = np.zeros((len(frame), FINGERPRINT_BITS + len(quick)))
    with rdBase.BlockLogs():
        for row, smiles in zip(rows, frame.iloc[:, 0], strict=True):
            if molecule := Chem.MolFromSmiles(smiles):
                row[:] = np.r_[generator.GetCountFingerprintAsNumPy(molecule), [each(molecule) for each in quick]]
    return np.nan_to_num(rows, posinf=0, neginf=0)


def molecule_peer(X, columns, classify):
    trees = (ExtraTreesClassifier if classify else ExtraTreesRegressor)(200, random_state=0)
    return make_pipeline(FunctionTransformer(counts_and_descriptors), trees)


def sequence_peer(X, columns, classify):
    (name,) = columns
    lengths = (4, 7) if set("".join(X[name])) <= set("ACGTN") else (1, 3)
    kmers = TfidfVectorizer(analyzer="char", ngram_range=lengths, sublinear_tf=True)
    return make_pipeline(make_column_transformer((kmers, name), sparse_threshold=1), tuned_linear(classify))


PEERS = {"text": text_peer, "molecules": molecule_peer, "sequences": sequence_peer}
