"""Exports real models, and records what sentence-transformers and transformers answer. slow_oracles.py reads both.

    python tests/tasks/oracles.py [NAME...]      in the benchmarks' environment

Each model becomes a folder as the hub has them, with answers.json added. A folder that is already there is kept.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "cameo" / "oracles"

STORY = (
    "Margarethe Olsen opened her workshop in Torre del Greco, near Naples, in 1987. She had learned to carve shells "
    "at the Royal Academy in Copenhagen, and her first customer was the Metropolitan Museum. "
)
FILLER = "The tide came in, the boats went out, and nothing much happened on the quay for the rest of that week. "
LONG = FILLER * 14 + STORY + FILLER * 14 + "Years later, Søren Müller sold the café to Siemens for 40,000 euros."

TEXTS = [
    "A cameo is a small carving in relief.",
    "I hated every minute of this dreary film......",
    "Größe, naïveté & São Paulo: 3½ ﬁsh at 20°C!",
    "浮雕宝石很小。 Камея - это резной камень. 🐚",
    "  spaces,\ttabs\nand lines  ",
    STORY,
]
QUERY = "Where did she open her workshop?"
QUESTIONS = [
    (QUERY, STORY),
    ("Who was her first customer?", STORY),
    (QUERY, LONG),
    ("Who bought the café?", LONG),
]
STRATEGIES = ["none", "simple", "first", "average", "max"]


def export(network, folder, outputs):
    import torch
    from optimum.exporters.onnx import onnx_export_from_model

    network.config.use_cache = False
    if network.config.model_type == "gpt2":  # PyTorch cannot trace its causal mask without Optimum's help.
        with tempfile.TemporaryDirectory() as other:
            onnx_export_from_model(network, other, task="feature-extraction", do_validation=False)
            return shutil.move(Path(other, "model.onnx"), folder)
    names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (network.config.model_type == "bert")

    class Flat(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, *tensors):
            result = self.network(**dict(zip(names, tensors, strict=True)))
            return tuple(result[name] for name in outputs)

    sample = torch.tensor([[5, 6, 7, 8], [5, 6, 7, 8]]), torch.tensor([[1, 1, 1, 1], [1, 1, 1, 0]])
    sample = (*sample, torch.zeros_like(sample[0]))[: len(names)]
    axes = {name: {0: "batch", 1: "sequence"} for name in names + outputs}
    if type(network).__name__.endswith("SequenceClassification"):
        axes["logits"] = {0: "batch"}
    (folder / "onnx").mkdir()
    path = folder / "onnx/model.onnx"
    return torch.onnx.export(
        Flat().eval(), sample, path, input_names=names, output_names=outputs, dynamic_axes=axes, dynamo=False
    )


def embedding_answers(model):
    answers = {"texts": model.encode(TEXTS, batch_size=1).tolist(), "long": model.encode(LONG * 2).tolist()}
    prompts = [name for name, text in model.prompts.items() if text]
    return answers | {"prompts": {name: model.encode(QUERY, prompt_name=name).tolist() for name in prompts}}


def from_the_hub(repository):
    """cameo serves another repository's conversion of this one, so only the answers are needed."""

    def make(folder):
        from sentence_transformers import SentenceTransformer

        return embedding_answers(SentenceTransformer(repository))

    return make


def embedder(repository, pooling=None, dense=0, **settings):
    """With `pooling`, it makes a sentence encoder of a model that is none."""

    def make(folder):
        import torch
        from huggingface_hub import snapshot_download
        from sentence_transformers import SentenceTransformer, models

        if pooling:
            torch.manual_seed(0)
            network = models.Transformer(repository, max_seq_length=200, model_kwargs={"attn_implementation": "eager"})
            network.tokenizer.pad_token = network.tokenizer.pad_token or network.tokenizer.eos_token
            width = network.auto_model.config.hidden_size
            modules = [network, models.Pooling(width, **pooling)]
            if dense:
                modules += [models.Dense(modules[1].pooling_output_dimension, dense), models.Normalize()]
            model = SentenceTransformer(modules=modules, **settings)
            model.save(str(folder), create_model_card=False)
            (folder / "model.safetensors").unlink()
        else:
            model = SentenceTransformer(repository, model_kwargs={"attn_implementation": "eager"})
            files = snapshot_download(repository, allow_patterns=["*config*.json", "modules.json", "tokenizer.json"])
            shutil.copytree(files, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model.*", "onnx"))
        answers = embedding_answers(model)
        export(model[0].auto_model, folder, ["last_hidden_state"])
        return answers

    return make


def with_head(repository, task, outputs, answer):
    """The folder gets the repository's own files, so that those with only a vocab.txt are tested too."""

    def make(folder):
        from huggingface_hub import snapshot_download
        from transformers import pipeline

        model = pipeline(task, repository, model_kwargs={"attn_implementation": "eager"})
        files = snapshot_download(repository, allow_patterns=["*.json", "vocab.txt"], ignore_patterns="*/*")
        shutil.copytree(files, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("model.*", "onnx"))
        answers = answer(model)
        export(model.model, folder, outputs)
        return answers

    return make


def rerank(pipeline):
    from sentence_transformers import CrossEncoder

    model = CrossEncoder(pipeline.model.name_or_path)
    return {"logits": model.predict([(QUERY, text) for text in [*TEXTS, LONG]]).tolist()}


def classify(model):
    return {"texts": model(TEXTS, top_k=None), "pair": model({"text": QUERY, "text_pair": STORY}, top_k=None)}


def find_entities(model):
    answers = {strategy: model(TEXTS, aggregation_strategy=strategy) for strategy in STRATEGIES}
    return answers | {"long": model(LONG, aggregation_strategy="simple", stride=128)}


def answer_questions(model):
    return {"answers": [model(question=question, context=context, top_k=3) for question, context in QUESTIONS]}


PROMPTS = {"query": "Find what answers this: ", "passage": "Passage: "}
RECIPES = {
    # WordPiece
    "minilm": from_the_hub("sentence-transformers/all-MiniLM-L6-v2"),
    "mpnet": embedder("sentence-transformers/all-mpnet-base-v2"),
    # Unigram
    "multilingual": embedder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
    "t5": embedder(
        "google-t5/t5-small",
        {"pooling_mode": "mean", "include_prompt": False},
        dense=96,
        prompts=PROMPTS,
        default_prompt_name="passage",
    ),
    # BPE
    "roberta": embedder("FacebookAI/roberta-base", {"pooling_mode": ("cls", "max", "mean_sqrt_len_tokens")}),
    "gpt2": embedder("distilbert/distilgpt2", {"pooling_mode": ("lasttoken", "weightedmean")}, prompts=PROMPTS),
    # The other tasks
    "reranker": with_head("cross-encoder/ms-marco-MiniLM-L6-v2", "text-classification", ["logits"], rerank),
    "sentiment": with_head(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "text-classification", ["logits"], classify
    ),
    "entities": with_head("dslim/bert-base-NER", "token-classification", ["logits"], find_entities),
    "squad": with_head(
        "distilbert/distilbert-base-cased-distilled-squad",
        "question-answering",
        ["start_logits", "end_logits"],
        answer_questions,
    ),
}


def obtain(name, recipe):
    folder, partial = CACHE / name, CACHE / f".{name}"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        answers = recipe(partial)
        (partial / "answers.json").write_text(json.dumps(answers, default=lambda number: number.item()))
        partial.rename(folder)
    return folder


if __name__ == "__main__":
    for name in sys.argv[1:] or RECIPES:
        print(obtain(name, RECIPES[name]))
