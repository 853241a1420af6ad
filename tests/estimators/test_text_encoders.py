"""Text by its meaning, with the real encoder."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import time
import zipfile
from itertools import product

import numpy as np
import polars as pl
import pytest

from kernevo import EvolvedSVC, InputError, KernevoNotice, load, parse_kernel
from kernevo.strings import encoders
from kernevo.strings.encoders import DEFAULT_ENCODER

pytestmark = pytest.mark.usefixtures("encoder_folder")

ANIMALS = ["dog", "horse", "rabbit", "sheep", "goat", "tiger", "wolf", "cow"]
VEHICLES = ["truck", "bus", "tractor", "van", "taxi", "sedan", "jeep", "motorcycle"]
OPENINGS = ["we saw a", "there was a", "she drew a", "he asked about a", "they found a"]


def sightings(nouns=slice(5)):
    """Texts, and whether each is about an animal."""
    pairs = list(product(OPENINGS, ANIMALS[nouns] + VEHICLES[nouns]))
    return {"note": [f"{opening} {noun}" for opening, noun in pairs]}, np.isin([noun for _, noun in pairs], ANIMALS)


NEW, NEW_LABELS = sightings(slice(5, None))


def fitted(**settings):
    return EvolvedSVC(**{"max_evaluations": 12, "random_state": 0, **settings}).fit(*sightings())


def gram(*cells, formula="embedding(s, gamma=0)"):
    return parse_kernel(formula)(pl.DataFrame({"s": cells}))


@pytest.fixture
def own_encoder(encoder_folder, tmp_path):
    """A folder whose files work as the default's do, and have another checksum."""
    folder = tmp_path / "own"
    (folder / "onnx").mkdir(parents=True)
    shutil.copy(encoder_folder / "onnx" / "model_quantized.onnx", folder / "onnx" / "model.onnx")
    (folder / "tokenizer.json").write_bytes((encoder_folder / "tokenizer.json").read_bytes() + b" ")
    return folder


@pytest.fixture
def embedded(monkeypatch):
    """The texts that the network is run on from now on."""
    texts = []
    features = encoders._Network.features
    monkeypatch.setattr(encoders._Network, "features", lambda self, cell: texts.append(cell) or features(self, cell))
    DEFAULT_ENCODER.cache.clear()
    return texts


def test_the_kernel_is_that_of_the_mean_of_the_networks_states(encoder_folder):
    import onnxruntime
    import tokenizers

    session = onnxruntime.InferenceSession(encoder_folder / "onnx" / "model_quantized.onnx")
    tokenizer = tokenizers.Tokenizer.from_file(encoder_folder / "tokenizer.json").compile()
    cells = ["The parcel came late.", "My delivery was delayed!", "Lovely colour"]
    vectors = []
    for cell in cells:
        ids = np.array([tokenizer.encode(cell, padding=None).ids])
        (states,) = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
        vectors.append(states[0].mean(axis=0) / np.linalg.norm(states[0].mean(axis=0)))
    cosines = np.array(vectors) @ np.array(vectors).T
    np.testing.assert_allclose(gram(*cells, formula="embedding(s)"), np.exp(cosines - 1), atol=1e-3)
    assert cosines[0, 1] > cosines[0, 2] + 0.3


def test_a_missing_text_is_like_only_other_missing_ones():
    np.testing.assert_allclose(gram(None, "", "a dog")[0], [1, 1, 0])


def test_a_long_text_is_read_to_its_end():
    opening = "The committee met on Tuesday and went through the minutes. " * 60
    dogs, trucks = ("The dog barked at the puppy. " * 100, "The truck overtook the bus. " * 100)
    cosines = gram(opening + dogs, opening + trucks, "dogs", "trucks")
    assert cosines[0, 2] > cosines[1, 2] + 0.05
    assert cosines[1, 3] > cosines[0, 3] + 0.05


def test_the_search_learns_what_words_cannot_tell():
    model = fitted()
    assert "embedding(note" in str(model.kernel_)
    assert model.score(NEW, NEW_LABELS) > 0.9
    words_alone = fitted(text_encoder="none")
    assert not any("embedding" in str(row) for row in words_alone.history_)
    assert words_alone.score(NEW, NEW_LABELS) < 0.8


@pytest.mark.filterwarnings("ignore::kernevo.errors.KernevoNotice")
def test_few_texts_whose_words_tell_little_are_kept_for_their_meaning(shared):
    frame = pl.read_csv(shared / "text" / "sentence-polarity.csv.gz")
    times_kept = {None: 0, False: 0}
    for start, text_encoder in product(range(8), times_kept):
        notes, y = frame[start::71]
        X = {"note": notes.to_list(), "size": np.random.default_rng(start).normal(size=len(y))}
        model = EvolvedSVC(max_evaluations=2, text_encoder=text_encoder, time_column=False, random_state=0).fit(X, y)
        times_kept[text_encoder] += "note" in model.model_.schema.strings
    assert times_kept[False] < times_kept[None] == 8


def test_each_distinct_cell_is_embedded_once_and_a_loaded_model_embeds_only_new_rows(cli, embedded):
    X, y = sightings()
    replies = np.random.default_rng(0).choice(X["note"], len(y))
    pl.DataFrame({**X, "reply": replies, "is_animal": y}).write_csv("notes.csv")
    said = cli(
        "fit", "notes.csv", "--text", "note", "--text", "reply", "--evaluations", 12, "--report", "report.html"
    ).err
    assert sorted(filter(None, embedded)) == sorted(X["note"])
    assert "Embedding text" in said
    embedded.clear()
    DEFAULT_ENCODER.cache.clear()
    load("notes.kev").predict(NEW | {"reply": NEW["note"]})
    assert embedded == NEW["note"]


def test_a_refit_counts_only_the_texts_that_it_has_yet_to_embed(embedded, capsys):
    X, y = sightings()
    model = EvolvedSVC(kernel="embedding(note)", C=1, verbose=1).fit(X, y)
    capsys.readouterr()
    model.refit({"note": ["A heron stood in the reeds.", *X["note"][1:]]}, y)
    assert "Embedding text: 0 of 1\n" in capsys.readouterr().err


def test_a_row_is_predicted_the_same_in_any_batch_and_by_any_copy(tmp_path):
    model = fitted()
    expected = model.predict_proba(NEW)
    model.save(tmp_path / "model.kev")
    for copy in (load(tmp_path / "model.kev"), pickle.loads(pickle.dumps(model))):
        DEFAULT_ENCODER.cache.clear()
        np.testing.assert_allclose(copy.predict_proba({"note": NEW["note"][3:4]}), expected[3:4], rtol=1e-9)
        np.testing.assert_array_equal(copy.predict_proba(NEW), expected)


@pytest.mark.parametrize("has_checkpoint", [False, True])
@pytest.mark.filterwarnings("ignore:No candidate was usable")  # A busy machine may finish none in time.
def test_a_time_limit_that_is_too_short_to_embed_in_leaves_the_words(has_checkpoint, tmp_path, embedded):
    checkpoint = tmp_path / "search" if has_checkpoint else None
    X, y = sightings()
    X = {"note": [f"{note} on day {day}. " * 300 for day, note in enumerate(X["note"])]}
    with pytest.warns(KernevoNotice, match="by its words alone. Embedding 50 texts would take"):
        model = EvolvedSVC(time_limit=0.5, n_jobs=1, max_evaluations=2, checkpoint=checkpoint).fit(X, y)
    assert "embedding" not in str(model.kernel_)
    with pytest.raises(InputError, match=r"more than the time limit \(--time\) leaves"):
        EvolvedSVC(kernel="embedding(note)", time_limit=0.5, n_jobs=1).fit(X, y)


def test_another_encoder_runs_only_if_the_user_names_it(cli, own_encoder, encoder_folder):
    model = fitted(text_encoder=own_encoder)
    model.save("model.kev")
    assert cli("inspect", "model.kev", "--json").json["text_encoder"]["name"] == "own"
    with pytest.raises(InputError, match="encoder 'own', which kernevo runs only if you name it"):
        load("model.kev").predict(sightings()[0])
    with pytest.raises(InputError, match="checksum differs"):
        load("model.kev", text_encoder=encoder_folder)
    np.testing.assert_array_equal(load("model.kev", own_encoder).predict_proba(NEW), model.predict_proba(NEW))
    pl.DataFrame(NEW).write_csv("new.csv")
    assert "--text-encoder" in cli("predict", "model.kev", "new.csv", status=2).err
    assert len(cli("predict", "model.kev", "new.csv", "--text-encoder", "own").out.splitlines()) == 31


def test_a_name_in_a_file_is_never_followed(own_encoder, tmp_path, monkeypatch):
    fitted(text_encoder=own_encoder).save(tmp_path / "model.kev")
    with zipfile.ZipFile(tmp_path / "model.kev") as original, zipfile.ZipFile(tmp_path / "edited.kev", "w") as edited:
        manifest = json.loads(original.read("kernevo.json"))
        manifest["encoder"]["text_encoder"] |= {"name": str(own_encoder), "source": str(own_encoder)}
        for name in original.namelist():
            edited.writestr(name, json.dumps(manifest) if name == "kernevo.json" else original.read(name))
    sources = []
    network = encoders._network
    monkeypatch.setattr(encoders, "_network", lambda source: sources.append(source) or network(source))
    with pytest.raises(InputError, match="only if you name it"):
        load(tmp_path / "edited.kev").predict(NEW)
    assert sources == []


def test_a_copy_of_the_default_ties_no_model_to_its_folder(encoder_folder, tmp_path):
    shutil.copytree(encoder_folder, tmp_path / "copy", ignore=shutil.ignore_patterns("model.onnx"))
    model = fitted(text_encoder=tmp_path / "copy")
    model.save(tmp_path / "model.kev")
    shutil.rmtree(tmp_path / "copy")
    encoders._network.cache_clear()
    for copy in (load(tmp_path / "model.kev"), pickle.loads(pickle.dumps(model))):
        assert copy.score(NEW, NEW_LABELS) > 0.9


def test_a_slow_download_leaves_the_search_its_time(monkeypatch):
    files_from = encoders.files_from
    monkeypatch.setattr(encoders, "files_from", lambda source: time.sleep(3) or files_from(source))
    encoders._network.cache_clear()
    encoders._lack_of_the_default.cache_clear()
    assert len(fitted(time_limit=3).history_) > 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_encoder": True}, "a folder or False, not 'True'"),
        ({"text_encoder": os.path.abspath("absent")}, "is no folder"),
        ({"text_encoder": os.path.dirname(__file__)}, "has no tokenizer.json"),
        ({"text_encoder": False, "kernel": "embedding(note)"}, "needs a text encoder"),
    ],
)
def test_an_encoder_that_was_asked_for_must_work(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(**settings)


@pytest.mark.parametrize(
    ("lack", "remedy"),
    [
        ("", "hf download Xenova/all-MiniLM-L6-v2 --revision 751bff"),
        ("sys.modules['tokenizers'] = None", "pip install '.[text]'"),
    ],
    ids=["network", "extra"],
)
def test_without_the_encoder_a_search_goes_on_and_a_model_that_needs_it_does_not(lack, remedy, tmp_path):
    X, y = sightings()
    pl.DataFrame({**X, "is_animal": y}).write_csv(tmp_path / "notes.csv")
    fitted().save(tmp_path / "meaning.kev")

    def run(*arguments):
        program = f"import sys\n{lack}\nfrom kernevo.cli import main\nsys.exit(main(sys.argv[1:]))"
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
        command = [sys.executable, "-c", program, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True)

    fit = run("fit", "notes.csv", "--evaluations", "6")
    assert (fit.returncode, fit.stderr.count("by its words alone")) == (0, 1)
    refused = run("predict", "meaning.kev", "notes.csv")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert remedy in refused.stderr
