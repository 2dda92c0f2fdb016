"""Tiny language models in folders as the hub has them, and what they should say."""

import re

import numpy as np
import onnx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from toy_folders import write

TEMPLATE = "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}<s>{{ mood }}"
MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ('"', ":"), ('"', "}"), ("Ã", "©")]
CONTEXT, WIDTH = 1024, 16


def byte_tokenizer():
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, MERGES))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


TOKENIZER = byte_tokenizer()
SIZE, START, END = TOKENIZER.get_vocab_size(), TOKENIZER.token_to_id("<s>"), TOKENIZER.token_to_id("</s>")

NUMBERS = np.random.default_rng(1)
SHAPES = {"table": (SIZE, WIDTH), "places": (CONTEXT, WIDTH), "mix": (WIDTH, WIDTH), "head": (WIDTH, SIZE)}
WEIGHTS = {name: NUMBERS.normal(size=shape).astype(np.float32) / 2 for name, shape in SHAPES.items()}

DECODER = """g (int64[b, n] input_ids, int64[b, t] attention_mask, int64[b, n] position_ids,
                float[b, 1, p, 16] "past_key_values.0.key", float[b, 1, p, {values}] "past_key_values.0.value")
        => (float[b, n, size] logits, float[b, 1, t, 16] "present.0.key", float[b, 1, t, {values}] "present.0.value")
        <int64[1] second = {{1}}, int64[1] third = {{2}}, int64 one = {{1}}, float hidden = {{-1e30}}> {{
    words = Gather(table, input_ids)  where = Gather(places, position_ids)  both = Add(words, where)
    x = Unsqueeze(both, second)  k = MatMul(x, mix)  v = MatMul(x, widen)
    "present.0.key" = Concat<axis = 2>("past_key_values.0.key", k)
    "present.0.value" = Concat<axis = 2>("past_key_values.0.value", v)
    keys = Transpose<perm = [0, 1, 3, 2]>("present.0.key")  scores = MatMul(x, keys)
    counts = CumSum<exclusive = 1>(attention_mask, one)  across = Unsqueeze(counts, second)
    down = Unsqueeze(position_ids, third)  seen = LessOrEqual(across, down)  mask = Unsqueeze(seen, second)
    masked = Where(mask, scores, hidden)  weights = Softmax(masked)  wide = MatMul(weights, "present.0.value")
    narrow = Transpose(widen)  read = MatMul(wide, narrow)  flat = Squeeze(read, second)
    last = Add(both, flat)  logits = MatMul(last, head)
}}"""


def encode(text):
    return TOKENIZER.encode(text).ids


def chat_ids(*turns, mood=""):
    return encode("".join(f"<s>{role}:{text}</s>" for role, text in turns) + "<s>" + mood)


def decoder_logits(ids, weights=WEIGHTS):
    x = np.float64(weights["table"][ids]) + weights["places"][: len(ids)]
    attention = np.exp(x @ weights["mix"] @ x[-1])
    return (x[-1] + attention / attention.sum() @ x) @ weights["head"]


def greedy(prompt, count, logits_of=decoder_logits, adjust=lambda logits, made: logits):
    made = []
    while len(made) < count and END not in made:
        made.append(int(adjust(logits_of([*prompt, *made]), made).argmax()))
    return made


def reply(prompt, count, **options):
    return TOKENIZER.decode(greedy(prompt, count, **options))


def save(folder, graph, weights, file="model.onnx"):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(x), name) for name, x in weights.items())
    write(folder, file, model.SerializeToString())


def describe(folder, architecture="ToyForCausalLM", tokenizer=TOKENIZER, template=TEMPLATE, **generation):
    write(folder, "tokenizer.json", tokenizer.to_str().encode())
    write(folder, "tokenizer_config.json", {"eos_token": {"content": "</s>"}, "chat_template": template})
    write(folder, "config.json", {"architectures": [architecture], "max_position_embeddings": CONTEXT})
    write(folder, "generation_config.json", {"eos_token_id": [END]} | generation)
    return folder


def decoder(folder, values=WIDTH, weights=WEIGHTS, is_merged=False, **description):
    """`values` widens the KV cache without changing the logits."""
    graph = DECODER.format(values=values).replace("input_ids,", "input_ids, bool[1] use_cache_branch,", is_merged)
    file = "decoder_model_merged.onnx" if is_merged else "model.onnx"
    save(folder, graph, weights | {"widen": np.eye(WIDTH, values)}, file)
    return describe(folder, **description)


def pair(folder):
    """The same decoder in two graphs, of which the first has no cache to read."""
    later, weights = DECODER.format(values=WIDTH), WEIGHTS | {"widen": np.eye(WIDTH)}
    first = re.sub(r',\s*float\[b, 1, p, 16] "past[^"]*"', "", later)
    save(folder, re.sub(r'Concat<axis = 2>\("past[^"]*", ', "Identity(", first), weights, "decoder_model.onnx")
    save(folder, later.replace("b, n] input_ids", "b, 1] input_ids"), weights, "decoder_with_past_model.onnx")
    return describe(folder)


def forgetful(folder):
    """It fills a cache but never reads it, so a device can run every one of its nodes."""
    graph = """g (int64[b, n] input_ids, int64[b, t] attention_mask, int64[b, n] position_ids, float[b, p, 16] past)
            => (float[b, n, size] logits, float[b, t, 16] present) {
        words = Gather(table, input_ids)  where = Gather(places, position_ids)  both = Add(words, where)
        present = Concat<axis = 1>(past, both)  plain = MatMul(both, head)
        seen = Cast<to = 1>(attention_mask)  least = ReduceMin<keepdims = 0>(seen)  logits = Mul(plain, least)
    }"""
    save(folder, graph, {name: WEIGHTS[name] for name in ["table", "places", "head"]})
    return describe(folder)


def forgetful_logits(ids):
    return (np.float64(WEIGHTS["table"][ids[-1]]) + WEIGHTS["places"][len(ids) - 1]) @ WEIGHTS["head"]


def scripted(folder, pieces, template=TEMPLATE, special=()):
    """It has no cache, and says these pieces, each as one token, whatever it is asked."""
    tokenizer = byte_tokenizer()
    tokenizer.add_special_tokens(list(special))
    tokenizer.add_tokens([piece for piece in pieces if tokenizer.token_to_id(piece) is None])
    ids, table = [*map(tokenizer.token_to_id, pieces), END], np.zeros((tokenizer.get_vocab_size(),) * 2)
    table[:, ids[0]], table[ids[:-1], ids[1:]] = 1, 2
    graph = "g (int64[b, n] input_ids) => (float[b, n, size] logits) { logits = Gather(table, input_ids) }"
    save(folder, graph, {"table": table})
    return describe(folder, tokenizer=tokenizer, template=template)


def translator(folder):
    encoder = """g (int64[b, n] input_ids, int64[b, n] attention_mask) => (float[b, n, 16] last_hidden_state) {
        last_hidden_state = Gather(table, input_ids)
    }"""
    graph = """g (int64[b, m] encoder_attention_mask, int64[b, n] input_ids, float[b, m, 16] encoder_hidden_states)
            => (float[b, n, size] logits) <int64[1] second = {1}, int64 one = {1}> {
        words = Gather(table, input_ids)  so_far = CumSum(words, one)  source = ReduceSum(encoder_hidden_states, second)
        both = Add(so_far, source)  last = Sin(both)  logits = MatMul(last, head)
    }"""
    save(folder, encoder, {"table": WEIGHTS["table"]}, "onnx/encoder_model.onnx")
    save(folder, graph, {"table": WEIGHTS["table"], "head": WEIGHTS["head"]}, "onnx/decoder_model.onnx")
    forced = {"forced_bos_token_id": 40, "forced_eos_token_id": END, "num_beams": 4}
    return describe(folder, "ToyForConditionalGeneration", template=None, decoder_start_token_id=START, **forced)


def translator_logits(ids):
    return np.sin(np.float64(WEIGHTS["table"][ids]).sum(0)) @ WEIGHTS["head"]
