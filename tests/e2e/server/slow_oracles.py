"""Real models through users' clients, against sentence-transformers and transformers. `make test-oracles` runs this."""

import json

import cohere
import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient, hf_hub_download
from langchain_openai import OpenAIEmbeddings
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

import toy_tokenizers
from oracles import CACHE, LONG, QUERY, QUESTIONS, STORY, STRATEGIES, TEXTS
from toy_folders import sigmoid, unit

TOLERANCE = 1e-4


def answers_of(name):
    return json.loads((CACHE / name / "answers.json").read_text())


def agrees(answer, wanted):
    assert_allclose(answer, wanted, rtol=0, atol=TOLERANCE * np.abs(wanted).max())


def same_records(records, wanted):
    found = [{key: value for key, value in dict(record).items() if value is not None} for record in records]
    assert found == [record | {"score": pytest.approx(record["score"], abs=TOLERANCE)} for record in wanted]


@pytest.fixture
def client_of(serve):
    return lambda name: InferenceClient(f"{serve(CACHE / name).url}/models/{name}", api_key="none")


@pytest.mark.parametrize("name", ["minilm", "mpnet", "multilingual", "t5", "roberta", "gpt2"])
def test_embeddings(serve, name):
    server = serve("minilm=hf://Xenova/all-MiniLM-L6-v2" if name == "minilm" else CACHE / name)
    wanted, base = answers_of(name), {"base_url": f"{server.url}/v1", "api_key": "none"}
    reply = openai.OpenAI(**base).embeddings.create(model=name, input=TEXTS)
    agrees([entry.embedding for entry in reply.data], unit(wanted["texts"]))
    langchain = OpenAIEmbeddings(model=name, check_embedding_ctx_length=False, **base)
    agrees(langchain.embed_documents(TEXTS), unit(wanted["texts"]))

    client = InferenceClient(f"{server.url}/models/{name}", api_key="none")
    agrees([client.feature_extraction(text)[0] for text in TEXTS], wanted["texts"])
    agrees(client.feature_extraction(LONG * 2, truncate=True)[0], wanted["long"])
    for prompt, vector in wanted["prompts"].items():
        agrees(client.feature_extraction(QUERY, prompt_name=prompt)[0], vector)
    agrees(
        server.infer(name, {"text": np.array([text.encode() for text in TEXTS], object)})["embedding"], wanted["texts"]
    )


def test_embeddings_on_opencl(serve):
    server = serve("minilm=hf://Xenova/all-MiniLM-L6-v2", "--device=opencl")
    reply = openai.OpenAI(base_url=f"{server.url}/v1", api_key="none").embeddings.create(model="minilm", input=TEXTS)
    agrees([entry.embedding for entry in reply.data], unit(answers_of("minilm")["texts"]))
    assert server.metric("cameo_device_steps_total") > 50 * len(TEXTS)


def test_reranking(serve):
    server, logits = serve(CACHE / "reranker"), np.array(answers_of("reranker")["logits"])
    for client in [cohere.ClientV2, cohere.Client]:
        reply = client("none", base_url=server.url).rerank(model="reranker", query=QUERY, documents=[*TEXTS, LONG])
        order = [result.index for result in reply.results]
        assert order == np.argsort(-logits).tolist()
        assert_allclose([result.relevance_score for result in reply.results], sigmoid(logits[order]), rtol=TOLERANCE)


def test_classification(client_of):
    client, wanted = client_of("sentiment"), answers_of("sentiment")
    for text, scores in zip(TEXTS, wanted["texts"], strict=True):
        same_records(client.text_classification(text), scores)
    same_records(client.text_classification({"text": QUERY, "text_pair": STORY}), wanted["pair"])


def test_entities(client_of):
    client, wanted = client_of("entities"), answers_of("entities")
    for strategy in STRATEGIES:
        for text, entities in zip(TEXTS, wanted[strategy], strict=True):
            same_records(client.token_classification(text, aggregation_strategy=strategy), entities)
    same_records(client.token_classification(LONG), wanted["long"])


def test_question_answering(client_of):
    client = client_of("squad")
    for (question, context), wanted in zip(QUESTIONS, answers_of("squad")["answers"], strict=True):
        same_records(client.question_answering(question, context, top_k=3), wanted)


@pytest.mark.parametrize(
    "repository",
    [
        "Xenova/all-MiniLM-L6-v2",
        "google-bert/bert-base-multilingual-cased",
        "openai-community/gpt2",
        "FacebookAI/roberta-base",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "FacebookAI/xlm-roberta-base",
        "google-t5/t5-small",
    ],
)
def test_tokenizers(cameo_binary, repository):
    path = hf_hub_download(repository, "tokenizer.json")
    reference, ours = Tokenizer.from_file(path), toy_tokenizers.Cameo(cameo_binary.with_name("tokenize"))
    reference.no_padding()
    reference.no_truncation()
    ours.ask(load=path)
    rows = [character * count for character in ".0-=" for count in range(1, 25)]
    ours.compare(reference, [*TEXTS, LONG, *rows, *toy_tokenizers.random_texts(5, 2000)])
    ours.close()
