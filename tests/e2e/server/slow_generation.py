"""Real language models through OpenAI's client, against their oracles. `make test-oracles` runs this."""

import json

import openai
import pydantic
import pytest

from generation_oracles import CHATS, MODELS, PROMPTS, TOKENS
from oracles import CACHE


class Person(pydantic.BaseModel):
    name: str
    age: int | None


def client_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0)


def record(text, usage):
    return {"text": text, "prompt_tokens": usage.prompt_tokens, "completion_tokens": usage.completion_tokens}


@pytest.mark.parametrize("name", [*MODELS, "t5_small:decoder_model.onnx"])
def test_greedy_replies(serve, name):
    client = client_of(serve(f"m={CACHE / name}"))
    wanted = json.loads((CACHE / name.split(":")[0] / "answers.json").read_text())
    for _ in ["afresh", "from the prefix cache"]:
        for prompt, answer in zip(PROMPTS, wanted["prompts"], strict=True):
            reply = client.completions.create(model="m", prompt=prompt, max_tokens=TOKENS)
            assert record(reply.choices[0].text, reply.usage) == answer
        for messages, answer in zip(CHATS, wanted["chats"], strict=False):
            reply = client.chat.completions.create(model="m", messages=messages, max_tokens=TOKENS)
            assert record(reply.choices[0].message.content, reply.usage) == answer


@pytest.mark.parametrize("name", ["smollm2", "smollm2_int4", "smollm2_genai_int4"])
def test_a_chat_on_opencl(serve, name):
    server = serve(f"m={CACHE / name}", "--device=opencl")

    def chat(messages, tokens):
        """Returns the reply, and the bytes that were copied to and from the device for it."""
        counters = [f"cameo_device_{way}loaded_bytes_total" for way in ("up", "down")]
        before = sum(map(server.metric, counters))
        options = {"max_tokens": tokens, "extra_body": {"prompt_lookup_num_tokens": 0}}
        reply = client_of(server).chat.completions.create(model="m", messages=messages, **options)
        return reply, sum(map(server.metric, counters)) - before

    reply, _ = chat(CHATS[0], TOKENS)
    wanted = json.loads((CACHE / name / "answers.json").read_text())["chats"][0]
    assert record(reply.choices[0].message.content, reply.usage) == wanted

    # This counts the plans that the chat has compiled, and its arena and cache too.
    file_bytes = sum(file.stat().st_size for file in (CACHE / name).glob("model.onnx*"))
    share_of_file = server.metric("cameo_device_memory_in_use_bytes") / file_bytes
    print(f"{name}: {share_of_file:.2f} times its file")
    assert 0.5 < share_of_file <= 1.2

    # The prompt is in the prefix cache now, so each of these replies is one step. The second has the longer context.
    longer = [*CHATS[0], {"role": "assistant", "content": wanted["text"]}, {"role": "user", "content": "Go on."}]
    chat(longer, 1)
    short_step, long_step = chat(CHATS[0], 1)[1], chat(longer, 1)[1]
    print(f"{name}: a step copies {short_step} and {long_step} bytes")
    assert long_step == short_step < 10_000


def test_a_pydantic_model(serve):
    messages = [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}]
    chats = client_of(serve(CACHE / "smollm2")).chat.completions
    reply = chats.parse(model="smollm2", messages=messages, response_format=Person, max_tokens=100)
    assert reply.choices[0].message.parsed == Person(name="Ada", age=36)
