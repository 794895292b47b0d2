"""Records what sentence-transformers gives for two MiniLM models, and transformers for two tiny Qwen3 ones.

Usage: python tools/oracles/record_embeddings.py (needs torch, transformers and sentence-transformers)
"""

import json
import runpy
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoModel, AutoModelForSequenceClassification

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures" / "embeddings"
WALK = "Walkers like ridges for their views, although the wind can be strong there. "
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has a population of 3,520,031 registered inhabitants.",
    "- New York is famous for its museums",
    "[Café, naïve]",
    "東京は日本の首都です 🙂\tUNBELIEVABLY\nso",
    WALK * 9,
]
TOO_LONG = WALK * 60
# From the model card of Qwen3-Reranker.
RERANK_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web '
    "search query, retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def record_minilm() -> dict[str, Any]:
    texts = [*TEXTS, TOO_LONG]
    embedder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    np.save(FIXTURES / "minilm.npy", np.asarray(embedder.encode(texts), dtype=np.float16))
    ranker = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", device="cpu")
    return {"minilm_scores": [round(float(score), 5) for score in ranker.predict([(QUERY, text) for text in texts])]}


def record_qwen3(scratch: Path) -> dict[str, Any]:
    write = runpy.run_path(str(ROOT / "tests" / "cli" / "tiny_model.py"))["write_qwen3_encoder"]
    folder = write(scratch / "embeds", ranks=False)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    model = AutoModel.from_pretrained(folder)
    states = [model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0] for text in TEXTS]
    pooled = [[rows.mean(0), rows[0], rows[-1]] for rows in states]
    np.save(FIXTURES / "qwen3.npy", np.array(pooled, dtype=np.float32).swapaxes(0, 1).copy())
    ranker = AutoModelForSequenceClassification.from_pretrained(write(scratch / "ranks", ranks=True))
    prompts = [tokenizer.encode(RERANK_PROMPT.format(QUERY, text), add_special_tokens=False).ids for text in TEXTS]
    return {"qwen3_scores": [round(ranker(torch.tensor([ids])).logits.item(), 5) for ids in prompts]}


def main() -> None:
    torch.set_grad_enabled(False)
    FIXTURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        recorded = {"query": QUERY, "texts": TEXTS, "walk": WALK} | record_minilm() | record_qwen3(Path(scratch))
    (FIXTURES / "recorded.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()
