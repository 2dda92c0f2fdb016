"""A tiny Whisper in the folders that Optimum exports. It hears the pitch with which a window starts, and says the
script that goes with that pitch."""

import io

import numpy as np
import onnx
import soundfile
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from toy_folders import write

RATE, CONTEXT = 16000, 96
SPECIAL = "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech notimestamps"

TOKENIZER = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
TOKENIZER.pre_tokenizer, TOKENIZER.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
TOKENIZER.add_special_tokens([f"<|{name}|>" for name in SPECIAL.split()])
END, START, ENGLISH, GERMAN, TRANSLATE, TRANSCRIBE, _, EARLIER, NO_SPEECH, NO_TIMES, FIRST_TIME = range(256, 267)
SIZE = FIRST_TIME + 1501


def ids(*parts):
    """A text stands for its tokens, and a float for a time. A pair is one step, with its two best choices."""
    tokens = []
    for part in parts:
        if isinstance(part, str):
            tokens += TOKENIZER.encode(part).ids
        elif isinstance(part, tuple):
            tokens.append((*ids(part[0]), *ids(part[1])))
        else:
            tokens.append(FIRST_TIME + round(part * 50) if isinstance(part, float) else part)
    return tokens


PANGRAMS = " Jackdaws love my big sphinx of quartz, and the five boxing wizards jump quickly."

# Each script has what the model makes of the start, how sure it is of each later token, and those tokens.
SCRIPTS = {
    "hello": (ENGLISH, 30, ids(0.0, " Hello, café.", 1.0, 1.2, " <b> --> &\n\nBye.", 2.0)),
    "german": (GERMAN, 30, ids(0.5, " Guten Tag.", 1.5)),
    "cut off": (ENGLISH, 30, ids(0.0, "\n First. ", 20.0, 20.0, " Sec")),
    "rule breaker": (
        ENGLISH,
        30,
        ids((1.5, 0.5), (0.6, " "), ("#", "a"), (GERMAN, "b"), (0.5, 1.0), ("x", 1.0), (1.2, "c"), 2.0),
    ),
    "loop": (ENGLISH, 6, ids(0.0, "a" * 2 * CONTEXT)),
    "doubt": ((NO_SPEECH, GERMAN), 30, ids(0.0, " you", 2.0)),
    "mumble": ((NO_SPEECH, GERMAN), 2, ids(0.0, " Thank you.", 2.0)),
    "wordy": (ENGLISH, 30, ids(0.0, " The first phrase.", 2.0, 2.0, PANGRAMS, 4.0)),
    "echo": (GERMAN, 0, []),  # It spells the tokens that it was given.
}
ECHOES = {START: "S", ENGLISH: "e", GERMAN: "g", TRANSLATE: "T", TRANSCRIBE: "t", EARLIER: "P"}

ENCODER = """g (float[b, 80, 3000] input_features) => (float[b, 1, 80] last_hidden_state)
        <int64[1] from = {0}, int64[1] to = {50}, int64[1] last = {2}> {
    opening = Slice(input_features, from, to, last)  mean = ReduceMean(opening, last)
    last_hidden_state = Transpose<perm = [0, 2, 1]>(mean)
}"""

# The caches hold the ids so far and the encoder's output, so the logits go wrong if either is lost.
OWN, HEARD = '"past_key_values.0.decoder.key"', '"past_key_values.0.encoder.key"'
PAST = f"float[b, 1, p, 1] {OWN}, float[b, 1, q, 80] {HEARD}"
NEW_OWN, NEW_HEARD = 'float[b, 1, t, 1] "present.0.decoder.key"', 'float[b, 1, r, 80] "present.0.encoder.key"'
NEW_IDS = "cast = Cast<to = 1>(input_ids)  new = Unsqueeze(cast, odd)"
FIRST = NEW_IDS + "  own = Identity(new)  heard = Unsqueeze(encoder_hidden_states, second)"
LATER = NEW_IDS + f"  own = Concat<axis = 2>({OWN}, new)  heard = Identity({HEARD})"
LOGITS = """
    flat = Reshape(own, any)  history = Cast<to = 7>(flat)  length = Size(history)
    is_start = Equal(history, start)  starts = Cast<to = 7>(is_start)  first = ArgMax<keepdims = 0>(starts)
    since = Sub(length, first)  place = Sub(since, one)
    is_untimed = Equal(history, no_times)  flags = Cast<to = 7>(is_untimed)  untimed = ReduceMax<keepdims = 0>(flags)
    bands = Reshape(heard, any)  band = ArgMax<keepdims = 0>(bands)  script = Gather(script_of_band, band)
    both = Gather(choices, script)  steps = Gather(both, untimed)  step = Gather(steps, place)
    hit = Equal(step, every_token)  hits = Cast<to = 1>(hit)
    strengths = Gather(sureness, script)  strength = Gather(strengths, place)  scripted = MatMul(strength, hits)
    behind = Sub(place, three)  oldest = Max(behind, zero)  old = Gather(history, oldest)  echo = Gather(echoes, old)
    is_echo = Equal(echo, every_token)  echoed = Cast<to = 1>(is_echo)  gain = Gather(echo_gains, script)
    loud = Mul(echoed, gain)  sum = Add(scripted, loud)  row = Add(sum, floor)  scores = Reshape(row, one_row)
"""


def hertz_of(script):
    """Each pitch is the middle of a mel band, all of which are 37.2 Hz apart below 1 kHz."""
    return 37.24 * (3 * list(SCRIPTS).index(script) + 3)


def weights():
    choices, sureness = np.full((len(SCRIPTS), 2, CONTEXT, 2, 1), -1), np.zeros((len(SCRIPTS), CONTEXT, 2))
    for script, (opening, sure, tokens) in enumerate(SCRIPTS.values()):
        timed = [opening, -1, *tokens, END]
        untimed = [opening, -1, -1, *(token for token in tokens if np.max(token) < FIRST_TIME), END]
        for is_untimed, steps in enumerate([timed, untimed]):
            for place, step in enumerate(steps[:CONTEXT]):
                choices[script, is_untimed, place, :, 0] = step if isinstance(step, tuple) else (step, -1)
        sureness[script], sureness[script, 0] = (sure, sure - 3), (30, 27)
    echoes = np.arange(SIZE)
    echoes[[*ECHOES, NO_TIMES]] = ids(*ECHOES.values(), END)
    scalars = {"zero": 0, "one": 1, "three": 3, "start": START, "no_times": NO_TIMES}
    shapes = {"any": [-1], "second": [1], "odd": [1, 3], "one_row": [1, 1, -1]}
    tables = {"choices": choices, "echoes": echoes, "every_token": np.arange(SIZE)}
    tables["script_of_band"] = np.minimum(np.maximum(np.arange(80) - 1, 0) // 3, len(SCRIPTS) - 1)
    floats = {"sureness": sureness, "echo_gains": [20 * (name == "echo") for name in SCRIPTS]}
    floats |= {"floor": -10 * (np.arange(SIZE) >= FIRST_TIME), "placeholder": np.zeros((0, 1, 1, 80))}
    return {name: np.array(x, np.int64) for name, x in (scalars | shapes | tables).items()} | {
        name: np.array(x, np.float32) for name, x in floats.items()
    }


def save(folder, file, graph, constants):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]>' + graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in constants.items())
    write(folder, file, model.SerializeToString())


def decoders_of(layout):
    inputs = "int64[b, n] input_ids, float[b, m, 80] encoder_hidden_states"
    logits, results = "float[b, n, size] logits", 'logits, "present.0.decoder.key", "present.0.encoder.key"'
    ending = LOGITS + 'logits = Identity(scores)  "present.0.decoder.key" = Identity(own)'
    if layout == "merged":
        first = f"first () => (scores, own, heard) {{ {FIRST} {LOGITS} }}"
        later = f"later () => (scores, own, none) {{ {LATER} {LOGITS} none = Identity(placeholder) }}"
        head = f"g ({inputs}, {PAST}, bool[1] use_cache_branch) => ({logits}, {NEW_OWN}, {NEW_HEARD})"
        body = f"{results} = If<then_branch = {later}, else_branch = {first}>(use_cache_branch)"
        return {"decoder_model_merged.onnx": f"{head} {{ {body} }}"}
    body = f'{FIRST} {ending} "present.0.encoder.key" = Identity(heard)'
    graphs = {"decoder_model.onnx": f"g ({inputs}) => ({logits}, {NEW_OWN}, {NEW_HEARD}) {{ {body} }}"}
    if layout == "pair":
        head = f"g (int64[b, 1] input_ids, {PAST}) => ({logits}, {NEW_OWN})"
        graphs["decoder_with_past_model.onnx"] = f"{head} {{ {LATER} {ending} }}"
    return graphs


def whisper(folder, layout="merged", **settings):
    """The layout is "merged", "pair" or "uncached"."""
    save(folder, "encoder_model.onnx", ENCODER, {})
    for file, graph in decoders_of(layout).items():
        save(folder, file, graph, weights())
    write(folder, "tokenizer.json", TOKENIZER.to_str().encode())
    write(folder, "preprocessor_config.json", {"feature_extractor_type": "WhisperFeatureExtractor", "n_fft": 400})
    config = {"architectures": ["WhisperForConditionalGeneration"], "model_type": "whisper"}
    write(folder, "config.json", config | {"max_target_positions": CONTEXT})
    usual = {"is_multilingual": True, "suppress_tokens": ids("#"), "max_initial_timestamp_index": 50}
    write(folder, "generation_config.json", usual | settings)
    return folder


def say(script, seconds=2.5, rate=RATE, is_steady=False):
    """Unless it is steady, the tone rises and falls as syllables do."""
    times = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * hertz_of(script) * times) * (1 if is_steady else np.cos(2 * np.pi * times) ** 4)


def silence(seconds):
    return np.zeros(round(seconds * RATE))


def encoded(samples, rate=RATE, kind="WAV", subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=kind, **options)
    return file.getvalue()
