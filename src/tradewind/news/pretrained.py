"""A Hugging Face text classifier, by name or from a folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tradewind.errors import UserError, require
from tradewind.news import polarity
from tradewind.news.classifier import Classifier
from tradewind.news.texts import LONGEST

FINBERT = "ProsusAI/finbert"
_BATCH = 32
_TOKENS = 128


class Pretrained:
    """Offers what `judge` needs of a `Classifier`. It never runs code that comes with a model."""

    def __init__(self, name: str) -> None:
        self._torch = require("torch", "transformers")
        library = require("transformers", "transformers")
        try:
            self._tokenise = library.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self._network, loading = library.AutoModelForSequenceClassification.from_pretrained(
                name, trust_remote_code=False, output_loading_info=True
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load the Hugging Face model {name!r}: {str(error).splitlines()[0]}"
            ) from None
        if loading["missing_keys"]:
            raise UserError(f"{name!r} is not a trained text classifier, so its scores would be random.")
        self.labels = tuple(label for _, label in sorted(self._network.config.id2label.items()))
        self.favour = np.ones(len(self.labels))
        self.polarity = polarity.named(self.labels, (), ()) or polarity.probed(
            self.labels, self.probabilities
        )

    def probabilities(self, texts: Sequence[str]) -> np.ndarray:
        """[text, label]. A batch holds texts of one length, so that none is padded to suit another."""
        chances = np.zeros((len(texts), len(self.labels)))
        if not texts:
            return chances
        encoded = self._tokenise([text[:LONGEST] for text in texts], truncation=True, max_length=_TOKENS)
        lengths = np.array([len(tokens) for tokens in encoded["input_ids"]])
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for rows in np.split(alike, range(_BATCH, len(alike), _BATCH)):
                batch = {
                    key: self._torch.tensor([values[row] for row in rows]) for key, values in encoded.items()
                }
                with self._torch.inference_mode():
                    chances[rows] = self._network(**batch).logits.double().softmax(-1).numpy()
        return chances


def open_scorer(model: Any) -> Classifier | Pretrained:
    """A classifier, its file, or a Hugging Face folder or name."""
    if isinstance(model, Classifier):
        return model
    if not isinstance(model, str | Path):
        raise UserError(
            f"Cannot score text with a {type(model).__name__}. Give a model's file, folder or name."
        )
    if (path := Path(model).expanduser()).is_dir():
        return Pretrained(str(path))
    # A mistyped file must not be sent to the hub as a name, so a name has its owner: owner/model.
    is_name = (
        re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(model)) and path.suffix != ".tw" and not path.parent.is_dir()
    )
    return Pretrained(str(model)) if is_name else Classifier.load(path)
