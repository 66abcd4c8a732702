"""Telling the calls that load a model from those that look alike."""

from __future__ import annotations

import re

from doctor.model.code import Call

_NO_WEIGHTS = re.compile(r"Tokenizer|Config|Processor|FeatureExtractor|Scheduler|Embedding$", re.IGNORECASE)


def loads_pretrained_model(call: Call) -> bool:
    owner, _, method = call.name.rpartition(".")
    kind = owner.rpartition(".")[2]
    # Of an unknown object, such as `tokenizer_class`, nothing is claimed.
    return method == "from_pretrained" and kind[:1].isupper() and not _NO_WEIGHTS.search(kind)
