import json

import numpy as np
import pandas as pd
import pytest

import tradewind
from tests.news.samples import labelled
from tradewind import UserError
from tradewind.news.classifier import Classifier

NEW = pd.DataFrame(
    {"text": ["Zenith shares surge", "Zenith earnings miss estimates", "Zenith holds meeting"]}
)


@pytest.fixture(scope="module")
def model():
    return tradewind.train_sentiment(labelled())


def test_new_headlines_get_their_label_and_a_signed_score(model):
    scored = tradewind.score_sentiment(NEW, model)
    assert scored["label"].tolist() == ["positive", "negative", "neutral"]
    assert scored["score"][0] > 0.5 and scored["score"][1] < -0.5 and abs(scored["score"][2]) < 0.2


@pytest.mark.parametrize(
    "labels", [(1, 0, 2), (2, 0, 1), (1, -1, 0), (0, 1, None), ("Bullish", "Bearish", "Other")]
)
def test_good_news_scores_above_zero_however_the_labels_are_numbered(labels):
    scored = tradewind.score_sentiment(NEW[:2], tradewind.train_sentiment(labelled(*labels)))
    assert [str(label) for label in scored["label"]] == [str(label).lower() for label in labels[:2]]
    assert scored["score"][0] > 0.5 and scored["score"][1] < -0.5


def test_the_user_can_say_which_labels_are_good_and_bad():
    model = tradewind.train_sentiment(labelled(1, 0, 2), positive=0, negative=1)
    assert tradewind.score_sentiment(NEW, model)["score"][0] < -0.5


def test_random_labels_give_a_report_of_no_skill_even_when_texts_repeat():
    rng = np.random.default_rng(0)
    texts = [" ".join("".join(rng.choice(list("abcdefgh"), 4)) for _ in range(6)) for _ in range(300)]
    table = pd.DataFrame({"text": texts, "label": rng.choice(["a", "b"], 300)})
    copies = pd.concat([table, table.assign(text=table["text"].str.upper() + " https://example.com/1")])
    model = tradewind.train_sentiment(copies)
    assert model.report["f1"] < 0.65
    assert model.polarity == ((), ())


def test_a_test_table_is_measured_but_changes_nothing():
    tests = [NEW.assign(label=labels) for labels in (["positive", "negative", "neutral"], ["positive"] * 3)]
    right, wrong = (tradewind.train_sentiment(labelled(), test=test) for test in tests)
    np.testing.assert_array_equal(right.weights, wrong.weights)
    assert right.report["f1"] == 1
    assert wrong.report["labels"]["positive"] == pytest.approx(
        {"precision": 1, "recall": 1 / 3, "f1": 0.5, "average_precision": 1, "texts": 3}
    )


def test_the_order_of_rows_and_a_saved_file_change_nothing(model, tmp_path):
    tradewind.train_sentiment(labelled().sample(frac=1, random_state=0), out=tmp_path / "model.tw")
    texts = NEW["text"].tolist()
    np.testing.assert_array_equal(
        Classifier.load(tmp_path / "model.tw").probabilities(texts), model.probabilities(texts)
    )


def test_spaces_and_an_accountants_minus_change_nothing():
    clean, typed = labelled(1, -1, 0), labelled(1, "(1)", 0)
    typed.loc[::2, "text"] = typed["text"].str.replace(" ", "\xa0")
    ours, theirs = (tradewind.train_sentiment(table) for table in (typed, clean))
    assert ours.polarity == (("1",), ("-1",))
    np.testing.assert_array_equal(ours.weights, theirs.weights)


def test_a_test_text_that_differs_from_a_training_one_only_by_its_link_is_counted():
    test = pd.DataFrame(
        {"text": ["ACME shares surge https://example.com/1", "Zenith gains"], "label": "positive"}
    )
    assert tradewind.train_sentiment(labelled(), test=test).report["also_in_training"] == 1


def test_three_texts_a_label_are_enough():
    model = tradewind.train_sentiment(labelled().groupby("label").head(3))
    assert tradewind.score_sentiment(NEW, model)["label"].tolist() == ["positive", "negative", "neutral"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (labelled().drop(columns="label"), "no label column"),
        (labelled().assign(label="x"), "2 to 20 different labels"),
        (labelled().assign(label=np.linspace(-1, 1, 90)), "2 to 20 different labels"),
        (pd.concat([labelled(), NEW[:1].assign(label="postive")]), "'postive' has only 1"),
        (pd.concat([labelled(), NEW[:1]]), "row 91, column 'label'"),
        (labelled()[:0], "no rows"),
        (labelled().assign(text=""), "no text"),
    ],
)
def test_a_table_that_cannot_teach_is_refused_with_the_cause(table, message):
    with pytest.raises(UserError, match=message):
        tradewind.train_sentiment(table)


def test_the_commands_keep_every_row_and_column_and_write_text_as_text(cli, tmp_path):
    train, news, model, out = (
        tmp_path / name for name in ("train.csv", "news.csv", "model.tw", "scored.csv")
    )
    labelled(1, -1, 0).to_csv(train, index=False)
    news.write_text('tic,headline,label,move\n000001,"=Acme, shares\nplunge",x,-1.5\nNA,,y,2\n')
    status, printed, _ = cli("sentiment", "train", train, "--out", model)
    assert status == 0 and "Average precision" in printed and "Good news is '1'" in printed
    status, printed, _ = cli("sentiment", "score", news, "--model", model, "--out", out, "--json")
    assert status == 0 and json.loads(printed)["rows"] == 2
    scored = pd.read_csv(out, dtype=str, keep_default_na=False)
    assert scored.drop(columns="score").to_dict("list") == {
        "tic": ["000001", "NA"],
        "headline": ["'=Acme, shares\nplunge", ""],
        "given_label": ["x", "y"],
        "move": ["-1.5", "2"],
        "label": ["-1", ""],
    }
    assert float(scored["score"][0]) < 0
    assert "already exists" in cli("sentiment", "score", news, "--model", model, "--out", news)[2]
    assert (
        "No such model file"
        in cli("sentiment", "score", news, "--model", "modle.tw", "--out", tmp_path / "x")[2]
    )


def save_bert(tmp_path, head="BertForSequenceClassification", labels=("positive", "negative", "neutral")):
    pytest.importorskip("torch").manual_seed(0)
    library = pytest.importorskip("transformers")
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *sorted(set(" ".join(NEW["text"]).lower().split())),
    ]
    library.BertTokenizer(vocab={word: k for k, word in enumerate(words)}).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    labels = dict(enumerate(labels))
    config = library.BertConfig(vocab_size=len(words), id2label=labels, initializer_range=1.0, **sizes)
    getattr(library, head)(config).save_pretrained(tmp_path)
    return library


def test_a_hugging_face_folder_scores_as_its_own_pipeline_does(tmp_path):
    library = save_bert(tmp_path)
    rows = library.pipeline("text-classification", str(tmp_path), top_k=None)(NEW["text"].tolist())
    chances = pd.DataFrame([{each["label"]: each["score"] for each in row} for row in rows])
    scored = tradewind.score_sentiment(NEW, tmp_path)
    np.testing.assert_allclose(scored["score"], chances["positive"] - chances["negative"], atol=1e-5)
    assert scored["label"].tolist() == chances.idxmax(axis=1).tolist()


@pytest.mark.parametrize("kind", [{"head": "BertModel"}, {"labels": ["rank"]}])
def test_a_hugging_face_model_for_another_job_is_refused(tmp_path, kind):
    save_bert(tmp_path, **kind)
    with pytest.raises(UserError, match="not a trained text classifier"):
        tradewind.score_sentiment(NEW, tmp_path)


def test_a_hugging_face_folder_with_a_missing_or_damaged_file_is_refused(tmp_path):
    save_bert(tmp_path)
    for file in (*tmp_path.glob("token*"), *tmp_path.glob("vocab*")):
        file.unlink()
    with pytest.raises(UserError, match="tokenizer"):
        tradewind.score_sentiment(NEW, tmp_path)
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(UserError, match="Cannot load"):
        tradewind.score_sentiment(NEW, tmp_path)
