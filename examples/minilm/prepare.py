"""Downloads the sentence encoder all-MiniLM-L6-v2, and makes samples for it from Python's own manual.

    python3 examples/minilm/prepare.py FOLDER

FOLDER gets links to the float and the quantised model, and three files of samples that share none.
"""

import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
TOKENS = 128
SAMPLES = {"calibration": 32, "verify": 4, "evaluate": 100}


def paragraphs() -> list[str]:
    blocks = (block for page in topics.values() for block in page.split("\n\n"))
    prose = sorted({" ".join(block.split()) for block in blocks if block[:1].isalpha() and len(block) > 100})
    random.Random(0).shuffle(prose)
    return prose


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("model.onnx", "model_quantized.onnx"):
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(hf_hub_download(REPOSITORY, f"onnx/{name}"))
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_truncation(TOKENS)
    tokenizer.enable_padding(length=TOKENS)
    texts = paragraphs()
    for name, count in SAMPLES.items():
        encoded = tokenizer.encode_batch([texts.pop() for _ in range(count)])
        np.savez(
            folder / f"{name}.npz",
            input_ids=[text.ids for text in encoded],
            attention_mask=[text.attention_mask for text in encoded],
            token_type_ids=[text.type_ids for text in encoded],
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
