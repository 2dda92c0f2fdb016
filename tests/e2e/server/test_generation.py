"""Generation, through the clients that users already have."""

import itertools
import json
import queue
import ssl
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import pytest
from huggingface_hub import InferenceClient

import soak_chats
import toy_generators as toys
from serving import PATIENCE, Server, inputs_for, post, refused, wait_until
from toy_chats import POINT, SCHEMAS
from toy_folders import softmax, write
from toy_generators import END, TOKENIZER, chat_ids, decoder_logits, encode, greedy, reply

# OpenAI has deprecated /v1/completions, which other servers and their users keep.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HELLO = [{"role": "user", "content": "Hello, café"}]
HELLO_IDS = chat_ids(("user", "Hello, café"))
LONG = "the cat sat on a mat. " * 20
TOOLS = [{"type": "function", "function": {"name": name, "parameters": POINT}} for name in ["plot", "move"]]
CALL = '{"name": "move", "arguments": {"y": 1}}'
SCRIPTS = {
    "plain": (["One", " two", " three"], toys.TEMPLATE),
    "hermes": (["Sure.<tool", "_call>\n", CALL, "\n</tool_call>\n<tool_call>" + CALL], "{# <tool_call> #}?"),
    "mistral": (["[TOOL_CALLS]", f" [{CALL}, {CALL}]"], "{# [TOOL_CALLS] #}?", ["[TOOL_CALLS]"]),
    "llama": ([CALL.replace("arguments", "parameters")], '{# ipython "parameters" #}?'),
    "garbled": (["<tool_call>", "{oops"], "{# <tool_call> #}?"),
}

# Without positions or attention to speak of, this one soon goes round in circles.
CIRCLING = toys.WEIGHTS | {"places": toys.WEIGHTS["places"] / 5}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generators")
    toys.decoder(folder / "toy")
    toys.decoder(folder / "circling", weights=CIRCLING)
    toys.decoder(folder / "tuned", do_sample=True, top_k=1, repetition_penalty=3, max_new_tokens=20)
    toys.decoder(folder / "broken", template="{% if %}")
    genai = {"model": {"context_length": 40, "eos_token_id": END}, "search": {"do_sample": False, "num_beams": 1}}
    write(toys.decoder(folder / "genai"), "genai_config.json", genai)
    write(folder / "genai", "chat_template.jinja", b"\xef\xbb\xbf{{ messages[0].content }}\r\n")
    toys.translator(folder / "translator")
    toys.pair(folder / "pair")
    for name, script in SCRIPTS.items():
        toys.scripted(folder / name, *script)
    return folder


@pytest.fixture(scope="module")
def server(cameo_binary, folder):
    shared = Server(cameo_binary, folder / "log", folder)
    yield shared
    shared.stop()


def client_for(server, key="none"):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def client(server):
    return client_for(server)


def complete(client, prompt, model="toy", max_tokens=20, **settings):
    return client.completions.create(model=model, prompt=prompt, max_tokens=max_tokens, extra_body=settings)


def text_of(*arguments, **settings):
    return complete(*arguments, **settings).choices[0].text


def chat(client, model="toy", **settings):
    return client.chat.completions.create(model=model, messages=HELLO, **settings)


def test_a_chat_whole_and_streamed(client, server):
    whole = chat(client, max_completion_tokens=30)
    assert (whole.choices[0].message.content, whole.choices[0].finish_reason) == (reply(HELLO_IDS, 30), "length")
    assert (whole.usage.prompt_tokens, whole.usage.completion_tokens) == (len(HELLO_IDS), 30)

    first, *middle, last, usage = chat(client, max_tokens=30, stream=True, stream_options={"include_usage": True})
    assert (first.choices[0].delta.role, last.choices[0].finish_reason) == ("assistant", "length")
    assert "".join(chunk.choices[0].delta.content for chunk in middle) == reply(HELLO_IDS, 30)
    assert (usage.choices, usage.usage.total_tokens, usage.id) == ([], whole.usage.total_tokens, first.id)

    hub = InferenceClient(f"{server.url}/models/toy", api_key="none")
    assert hub.chat_completion(HELLO, max_tokens=9).choices[0].message.content == reply(HELLO_IDS, 9)


def test_the_forms_of_messages_and_prompts(client):
    messages = [{"role": "developer", "content": [{"type": "text", "text": t} for t in "ab"]}, {"role": "assistant"}]
    extra = {"chat_template_kwargs": {"mood": "glad"}}
    answer = client.chat.completions.create(model="toy", messages=messages, max_tokens=9, extra_body=extra)
    assert answer.choices[0].message.content == reply(chat_ids(("system", "a\nb"), ("assistant", ""), mood="glad"), 9)

    wanted = [reply(encode(prompt), 20) for prompt in ["a", LONG]]
    for prompts in [["a", LONG], [encode("a"), encode(LONG)]]:
        assert [choice.text for choice in complete(client, prompts).choices] == wanted
    assert client.completions.create(model="toy", prompt=encode("a")).choices[0].text == reply(encode("a"), 16)


def test_what_ends_a_reply(client):
    for settings, text, reason in [
        ({}, "One two three", "stop"),
        ({"max_tokens": 2, "stop": "two!"}, "One two", "length"),
        ({"stop": ["wo th", "x"]}, "One t", "stop"),
        ({"stop": ["e two three!"]}, "One two three", "stop"),
        ({"ignore_eos": True, "max_tokens": 5}, "One two threeOne", "length"),
        ({"min_tokens": 4, "max_tokens": 4}, "One two threeOne", "length"),
    ]:
        (choice,) = chat(client, "plain", extra_body=settings).choices
        assert (choice.message.content, choice.finish_reason) == (text, reason)
        chunks = chat(client, "plain", extra_body=settings, stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == text
    assert complete(client, "a" * 1020, ignore_eos=True).usage.total_tokens == toys.CONTEXT


def test_penalties(client):
    def penalize(logits, made):
        counts = np.bincount(made, minlength=toys.SIZE).astype(int) if made else np.zeros(toys.SIZE)
        return logits - 0.5 * counts - 1.5 * (counts > 0) + 4 * (np.arange(toys.SIZE) == 70)

    def no_pair_twice(logits, made):
        tokens = [*encode("ab"), *made]
        logits[[second for first, second in itertools.pairwise(tokens) if first == tokens[-1]]] = -np.inf
        return logits

    def divide(logits, made):
        seen = list({*encode(LONG), *made})
        logits[seen] = np.where(logits[seen] < 0, logits[seen] * 3, logits[seen] / 3)
        return logits

    settings = {"frequency_penalty": 0.5, "presence_penalty": 1.5, "logit_bias": {"70": 4}}
    assert text_of(client, "ab", max_tokens=60, **settings) == reply(encode("ab"), 60, adjust=penalize)
    wanted = reply(encode("ab"), 60, adjust=no_pair_twice, logits_of=lambda ids: decoder_logits(ids, CIRCLING))
    assert text_of(client, "ab", "circling", 60, no_repeat_ngram_size=2) == wanted
    assert text_of(client, LONG, "tuned", None, max_length=999) == reply(encode(LONG), 20, adjust=divide)


@pytest.mark.parametrize("settings", [{}, {"top_k": 3}, {"top_p": 0.4}, {"min_p": 0.5}])
def test_tokens_are_drawn_by_their_probabilities(client, settings):
    logits = decoder_logits(encode("a"))
    shares = np.sort(softmax(logits / 0.5))[::-1]
    is_kept = (np.cumsum(shares) - shares < settings.get("top_p", 2)) & (shares >= settings.get("min_p", 0) * shares[0])
    shares = shares[is_kept][: settings.get("top_k")]
    logprobs = np.sort(np.log(softmax(logits)))[::-1]
    options = {"max_tokens": 1, "temperature": 0.5, "n": 128, "logprobs": 0, "ignore_eos": True} | settings
    choices = [choice for seed in range(8) for choice in complete(client, "a", seed=seed, **options).choices]
    ranks = [np.abs(logprobs - choice.logprobs.token_logprobs[0]).argmin() for choice in choices]
    assert max(ranks) < len(shares)
    # The standard error of a share of 1,024 draws is at most 0.016.
    np.testing.assert_allclose(np.bincount(ranks, minlength=len(shares)) / len(ranks), shares / shares.sum(), atol=0.06)


def test_logprobs(client):
    made = greedy(HELLO_IDS, 5)
    choice = chat(client, max_tokens=5, logprobs=True, top_logprobs=2).choices[0]
    assert bytes(b for entry in choice.logprobs.content for b in entry.bytes).decode(errors="replace") == reply(
        HELLO_IDS, 5
    )
    for i, entry in enumerate(choice.logprobs.content):
        best = np.sort(np.log(softmax(decoder_logits(HELLO_IDS + made[:i]))))[:-3:-1]
        np.testing.assert_allclose(
            [entry.logprob, *(top.logprob for top in entry.top_logprobs)], [best[0], *best], atol=1e-4
        )
    listed = complete(client, "?", "plain", logprobs=1).choices[0].logprobs
    assert (listed.tokens, listed.text_offset) == (["One", " two", " three"], [0, 3, 7])


def test_a_reply_is_the_same_alone_under_load_and_from_a_prefix(serve, folder):
    def answers(client, each):
        prompts = [LONG[: 40 * i] + "?" for i in range(10)]
        settings = {"temperature": 1, "seed": 7, "logprobs": 1, "n": 2}
        return list(each(lambda prompt: complete(client, prompt, **settings).choices, prompts))

    client = client_for(serve(folder / "toy"))
    alone = answers(client, map)
    assert alone[0][0].text != alone[0][1].text
    with ThreadPoolExecutor(10) as pool:
        assert answers(client, pool.map) == alone
        assert answers(client_for(serve(folder / "toy", "--threads=1")), pool.map) == alone


def test_guesses_save_steps_and_change_nothing(client, server):
    def run(**settings):
        before = server.metric("cameo_time_between_tokens_seconds_count", model="circling")
        (choice,) = complete(client, "ab", "circling", 200, logprobs=2, ignore_eos=True, **settings).choices
        return choice, server.metric("cameo_time_between_tokens_seconds_count", model="circling") - before

    for settings in [{}, {"temperature": 0.1, "seed": 1}]:
        (guessed, steps), (plain, all_steps) = run(**settings), run(prompt_lookup_num_tokens=0, **settings)
        assert guessed == plain
        assert steps < all_steps == 199


def test_prefixes_are_reused_only_under_their_own_key(serve, folder, tmp_path):
    (tmp_path / "keys").write_text("ada\nbob\n")
    server = serve(folder / "toy", "--api-key-file", tmp_path / "keys")
    ids = encode(LONG)
    onward = ids + greedy(ids, 20) + [5]
    steps = [("ada", ids, 0), ("ada", ids, len(ids) - 1), ("bob", ids, 0), ("ada", onward, len(onward) - 2)]
    for key, prompt, cached in [*steps, ("ada", [*ids[:50], 5, 6], 50)]:
        answer = complete(client_for(server, key), prompt)
        assert (answer.choices[0].text, answer.usage.prompt_tokens_details.cached_tokens) == (reply(prompt, 20), cached)


def test_metrics(serve, folder):
    server = serve(folder / "toy")
    complete(client_for(server), "abcde", max_tokens=3)
    complete(client_for(server), "abcX", max_tokens=3, n=2)
    names = ["prompt_tokens_total", "cached_prompt_tokens_total", "generated_tokens_total"]
    names += ["time_to_first_token_seconds_count", "time_between_tokens_seconds_count"]
    assert [server.metric(f"cameo_{name}", model="toy") for name in names] == [9, 3, 9, 3, 6]


@pytest.mark.parametrize("schema", SCHEMAS)
def test_a_finished_reply_meets_its_schema(client, schema):
    # These biases make a model that knows nothing close its strings and brackets.
    bias = {str(TOKENIZER.token_to_id(token)): 4 for token in '"]}'} | {str(END): 3}
    form = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema}}
    choices = chat(client, response_format=form, temperature=2, seed=0, n=24, max_tokens=300, logit_bias=bias).choices
    finished = [choice.message.content for choice in choices if choice.finish_reason == "stop"]
    assert len(finished) > 12 and len(set(finished)) > 1
    for text in finished:
        jsonschema.validate(json.loads(text), schema)


def test_json_object(client):
    choice = chat(client, response_format={"type": "json_object"}, logit_bias={str(encode("}")[0]): 50}).choices[0]
    assert (choice.message.content, choice.finish_reason) == ("{}", "stop")


@pytest.mark.parametrize(("model", "count"), [("hermes", 2), ("mistral", 2), ("llama", 1)])
def test_each_family_calls_tools(client, model, count):
    with client.chat.completions.stream(model=model, messages=HELLO, tools=TOOLS) as stream:
        streamed = stream.get_final_completion()
    for (choice,) in [chat(client, model, tools=TOOLS).choices, streamed.choices]:
        calls = [(call.function.name, call.function.arguments) for call in choice.message.tool_calls]
        assert (calls, choice.finish_reason) == ([("move", '{"y": 1}')] * count, "tool_calls")
        assert (choice.message.content or "") == ("Sure." if model == "hermes" else "")
    assert len(chat(client, model, tools=TOOLS, parallel_tool_calls=False).choices[0].message.tool_calls) == 1
    assert chat(client, model, tools=TOOLS, tool_choice="none").choices[0].message.tool_calls is None


def test_a_call_that_is_garbled_is_text_and_one_that_is_required_is_valid(client):
    assert chat(client, "garbled", tools=TOOLS).choices[0].message.content == "<tool_call>{oops"
    named = {"type": "function", "function": {"name": "plot"}}
    for choice, names in [("required", {"plot", "move"}), (named, {"plot"})]:
        answer = chat(client, tools=TOOLS, tool_choice=choice, temperature=5, seed=0, n=16)
        calls = [call.function for choice in answer.choices for call in choice.message.tool_calls]
        assert len(calls) == 16 and {call.name for call in calls} == names
        for call in calls:
            jsonschema.validate(json.loads(call.arguments), POINT)


def test_other_kinds_of_folder(client):
    answer = chat(client, "genai")
    assert answer.choices[0].message.content == reply(encode("Hello, café"), 40 - answer.usage.prompt_tokens)
    made = [40, *greedy([*encode("Hi"), toys.START, 40], 8, toys.translator_logits), END]
    (choice,) = complete(client, "Hi", "translator", 10, num_beams=1).choices
    assert (choice.text, choice.finish_reason) == (TOKENIZER.decode(made), "stop")
    assert text_of(client, "a", "broken") == reply(encode("a"), 20)
    assert text_of(client, "Hello", "pair") == reply(encode("Hello"), 20)


def schema_format(**schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            {"messages": [{"role": "user", "content": "x" * 2000}]},
            "has 2008 tokens, but the model's context length is 1024",
        ),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "'image_url'"),
        ({"messages": []}, "'messages' is empty"),
        ({"model": "broken"}, "its chat template: line 1: expected an expression"),
        ({"model": "translator"}, "'num_beams'"),
        ({"model": "translator", "num_beams": 1}, "no chat template"),
        ({"typical_p": 0.5, "echo": True}, "'echo', 'typical_p'"),
        ({"temperature": -1}, "'temperature' must be from 0"),
        ({"max_tokens": 0}, "'max_tokens' must be from 1"),
        ({"n": 129}, "at most 128"),
        ({"logit_bias": {"999": 1}}, "999 is past the model's 264 tokens"),
        ({"tools": TOOLS}, "does not know how this model writes a tool call"),
        ({"tool_choice": "required"}, "not in 'tools'"),
        (schema_format(type="string", pattern="a"), "does not enforce the keyword 'pattern'"),
        (schema_format(enum=["a"], minLength=2), "'minLength' beside 'enum'"),
        (schema_format(**{"$ref": "#"}), "refers to itself"),
        (schema_format(type="string", maxLength=10**9), "too large"),
        (schema_format(type="string") | {"stop": "a"}, "'stop' could cut"),
    ],
)
def test_refusals_name_their_cause(server, body, message):
    for stream in [False, True]:
        answer = server.call(
            "POST", "/v1/chat/completions", {"model": "toy", "messages": HELLO, "stream": stream} | body
        )
        assert answer.status == 400
        assert message in answer.json["error"]["message"]


def events_in(body):
    return [json.loads(event.removeprefix(b"data: ")) for event in body.split(b"\n\n")[:-1]]


def test_tritons_routes(server):
    body, wanted = {"id": "7", "text_input": "a", "parameters": {"max_tokens": 30}}, reply(encode("a"), 30)
    answer = server.call("POST", "/v2/models/toy/versions/1/generate", body).json
    assert answer == {"id": "7", "model_name": "toy", "model_version": "1", "text_output": wanted}
    events = events_in(server.call("POST", "/v2/models/toy/generate_stream", body).body)
    assert "".join(event["text_output"] for event in events) == wanted
    assert server.call("POST", "/v2/models/toy/versions/2/generate", body).status == 404

    with server.connect() as old_client:
        old_client.sendall(post("/v2/models/toy/generate_stream", json.dumps(body)).replace(b"HTTP/1.1", b"HTTP/1.0"))
        events = events_in(old_client.makefile("rb").read().split(b"\r\n\r\n", 1)[1])
    assert "".join(event["text_output"] for event in events) == wanted


def test_the_inference_protocol(server):
    prompts, parameters = ["a", LONG], {"max_tokens": 30, "temperature": 0.5, "top_k": 1}
    for protocol in ["grpc", "http"]:
        outputs = server.infer("toy", {"text_input": np.array(prompts, object)}, protocol, parameters=parameters)
        assert [text.decode() for text in outputs["text_output"]] == [reply(encode(p), 30) for p in prompts]
    with refused("INVALID_ARGUMENT", "exactly one of"):
        server.infer("toy", {"stream": np.array([True])})

    results, texts, open_requests = queue.Queue(), ["", ""], len(prompts)
    server.grpc.start_stream(lambda result, error: results.put(error or result))
    for number, prompt in enumerate(prompts):
        inputs = inputs_for({"text_input": np.array([prompt], object), "stream": np.array([True])})
        server.grpc.async_stream_infer("toy", inputs, request_id=str(number), parameters=parameters)
    while open_requests:
        result = results.get(timeout=PATIENCE)
        text, response = result.as_numpy("text_output")[0].decode(), result.get_response()
        texts[int(response.id)] += text
        open_requests -= response.parameters["triton_final_response"].bool_param
        assert bool(text) != response.parameters["triton_final_response"].bool_param
    server.grpc.stop_stream()
    assert texts == [reply(encode(prompt), 30) for prompt in prompts]


def test_a_stream_over_tls(serve, folder, pem):
    server = serve(folder / "toy", "--tls-cert", pem / "server.pem", "--tls-key", pem / "server.key")
    body = json.dumps({"prompt": "a", "max_tokens": 200, "stream": True}).encode()
    trusting = ssl.create_default_context(cafile=pem / "server.pem")
    with urllib.request.urlopen(f"https://{server.http_address}/v1/completions", body, context=trusting) as stream:
        *events, last = (line.removeprefix(b"data: ") for line in stream if line.strip())
    assert "".join(json.loads(event)["choices"][0]["text"] for event in events) == reply(encode("a"), 200)
    assert last == b"[DONE]\n"


def test_a_client_that_leaves_stops_its_work_and_a_slow_one_holds_up_nobody(serve, folder):
    server = serve(folder / "toy")
    body = {"prompt": "a", "max_tokens": 1000, "ignore_eos": True, "n": 128, "prompt_lookup_num_tokens": 0}
    for gone, stream in enumerate([True, False], 1):
        before = server.metric("cameo_generated_tokens_total")
        with server.connect() as leaver:
            leaver.sendall(post("/v1/completions", json.dumps(body | {"stream": stream})))
            wait_until(lambda before=before: server.metric("cameo_generated_tokens_total") > before)
        wait_until(lambda gone=gone: server.metric("nv_inference_request_failure", reason="CANCELED") == gone)

    with server.connect() as slow:
        slow.sendall(post("/v1/completions", json.dumps(body | {"stream": True, "n": 16, "logprobs": 20})))
        wait_until(lambda: server.metric("nv_inference_request_success") == 1)
        assert text_of(client_for(server), "b") == reply(encode("b"), 20)
        assert any(line == b"data: [DONE]\n" for line in slow.makefile("rb"))


def test_no_chat_is_lost_when_memory_is_short(cameo_binary, tmp_path):
    report = soak_chats.soak(cameo_binary, tmp_path, seconds=2)
    assert report["finished"] > 0 and report["abandoned"] > 0


@pytest.mark.parametrize("is_merged", [False, True])
def test_replies_wait_for_memory_and_only_one_that_cannot_fit_fails(serve, tmp_path, is_merged):
    # Each reply's KV cache takes a tenth of the limit, and that of the longest prompt more than all of it.
    model = toys.decoder(tmp_path / "toy", values=32768, is_merged=is_merged)
    client, prompts = (
        client_for(serve(model, f"--memory-limit={soak_chats.LIMIT}")),
        [f"{i}" * 20 for i in range(10, 40)],
    )
    assert [choice.text for choice in complete(client, prompts).choices] == [reply(encode(p), 20) for p in prompts]
    with pytest.raises(openai.RateLimitError, match="memory limit"):
        complete(client, "a" * 1000)
    assert text_of(client, "a") == reply(encode("a"), 20)


def test_a_reply_that_fits_alone_also_fits_when_it_is_computed_again(serve, tmp_path):
    # The second reply is set aside when its cache has to grow. That takes 120 MiB, and 16 more in a chunk of 65 tokens.
    client = client_for(serve(toys.decoder(tmp_path / "toy", values=65536), f"--memory-limit={184 << 20}"))
    prompts = ["ab" * 5, "c" * 180]
    assert [choice.text for choice in complete(client, prompts).choices] == [reply(encode(p), 20) for p in prompts]


def test_a_reply_waits_for_the_memory_of_another_model(serve, tmp_path):
    # Each model's reply needs more than half of the memory, and has the other's to wait for.
    models = [toys.decoder(tmp_path / name, values=65536) for name in ["first", "second"]]
    client, prompt = client_for(serve(*models, f"--memory-limit={120 << 20}")), "ab" * 5

    def text(model):
        options = {"prompt": prompt, "max_tokens": 100, "stream": True, "extra_body": {"ignore_eos": True}}
        return "".join(chunk.choices[0].text for chunk in client.completions.create(model=model.name, **options))

    alone = text(models[0])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(text, models * 2)) == [alone] * 4


@pytest.mark.parametrize(("scaling", "is_cached"), [("linear", True), ("longrope", False), ("dynamic", False)])
def test_no_prefix_is_reused_if_rotation_depends_on_the_length(serve, tmp_path, scaling, is_cached):
    model = toys.decoder(tmp_path / "toy")
    write(model, "config.json", {"architectures": ["ToyForCausalLM"], "rope_scaling": {"rope_type": scaling}})
    client = client_for(serve(model))
    usages = [complete(client, LONG).usage for _ in range(2)]
    assert (usages[1].prompt_tokens_details.cached_tokens > 0) == is_cached


def test_an_unload_ends_a_stream_with_an_error(serve, folder):
    server = serve(folder, "--model-control-mode=explicit", "--load-model=toy")
    options = {"n": 128, "stream": True, "extra_body": {"ignore_eos": True}}
    chunks = chat(client_for(server), **options)
    server.grpc.unload_model("toy")
    with pytest.raises(openai.APIError, match="unloaded"):
        list(chunks)


def test_the_command(cameo, folder):
    def said(*arguments, **options):
        return cameo(*arguments, **options).stdout

    assert said("run", folder / "plain", "--prompt", "Hi", "--stop", "three") == "One two \n"
    assert said("chat", folder / "plain", "--max-tokens=2", input="Hi\n\nAnd?\n") == "One two\nOne two\n"
    assert "requires --prompt" in cameo("run", folder / "plain", "--seed=1", status=2).stderr

    # Only letters are left to say, so that nothing is escaped for the terminal.
    letters = [TOKENIZER.token_to_id(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]
    others = sorted(set(range(toys.SIZE)) - set(letters))
    model = toys.decoder(folder.parent / "letters", suppress_tokens=others, max_new_tokens=8)

    def wanted(ids):
        return reply(ids, 8, adjust=lambda logits, _: logits - 99 * np.isin(np.arange(toys.SIZE), others))

    first = wanted(chat_ids(("system", "Hm"), ("user", "Hi")))
    second = wanted(chat_ids(("system", "Hm"), ("user", "Hi"), ("assistant", first), ("user", "And?")))
    assert said("chat", model, "--system=Hm", input="Hi\r\nAnd?").split() == [first, second]
    assert said("run", model, "--prompt=Hi", "--raw").strip() == wanted(encode("Hi"))
