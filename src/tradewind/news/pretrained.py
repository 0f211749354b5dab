"""A Hugging Face text classifier, by name or from a folder."""

from collections.abc import Sequence

import numpy as np

from tradewind.errors import UserError, require
from tradewind.news import polarity
from tradewind.news.texts import LONGEST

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
        except Exception as error:  # each kind of damaged file has an error of its own
            cause = str(error).partition("\n")[0]
            raise UserError(f"Cannot load the Hugging Face model {name!r}: {cause}") from None
        # The library loads all of these without complaint.
        config = self._network.config
        is_classifier = all("SequenceClassification" in kind for kind in config.architectures or ())
        if loading["missing_keys"] or not is_classifier or config.num_labels < 2:
            raise UserError(f"{name!r} is not a trained text classifier with two or more labels.")
        if set(self._tokenise.get_vocab()) <= set(self._tokenise.all_special_tokens):
            raise UserError(f"{name!r} lacks its tokenizer's files. Save the tokenizer beside the model.")
        self.labels = tuple(label for _, label in sorted(config.id2label.items()))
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
