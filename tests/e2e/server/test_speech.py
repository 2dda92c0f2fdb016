"""A toy Whisper, through the clients that users have and through the command."""

import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile
from huggingface_hub import InferenceClient

import toy_whisper as toys
from serving import Server
from toy_folders import write
from toy_sounds import vorbis
from toy_whisper import encoded, say, silence

# The client marks its call for translations as deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

HELLO = "Hello, café. <b> --> &\n\nBye."
SRT = "1\n00:00:00,000 --> 00:00:01,000\nHello, café.\n\n2\n00:00:01,200 --> 00:00:02,000\n\u2039b> → & Bye.\n\n"
VTT = (
    "WEBVTT\n\n00:00:00.000 --> 00:00:01.000\nHello, café.\n\n"
    "00:00:01.200 --> 00:00:02.000\n&lt;b&gt; --&gt; &amp; Bye.\n\n"
)

# The first window is cut off at 20 s, the third is silent, and the fourth starts at 80 s.
LONG = np.concatenate([say("cut off", 20), say("german", 30), silence(30), say("german", 1.25)])
LONG_TEXT = "First.  Guten Tag. Guten Tag."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    for layout in ["merged", "pair", "uncached"]:
        toys.whisper(folder / layout, layout)
    toys.whisper(folder / "english", is_multilingual=False)
    toys.whisper(folder / "tuned", language="english", repetition_penalty=1.0, condition_on_prev_tokens=False)
    toys.whisper(folder / "beams", num_beams=5)
    return folder


@pytest.fixture(scope="module")
def server(cameo_binary, folder):
    shared = Server(cameo_binary, folder / "log", folder)
    yield shared
    shared.stop()


def audio_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="none", max_retries=0).audio


@pytest.fixture(scope="module")
def hear(server):
    audio = audio_of(server)

    def transcribe(sound, model="merged", route="transcriptions", **options):
        file = sound if isinstance(sound, bytes) else encoded(sound)
        return getattr(audio, route).create(model=model, file=('a"; name="x', file), **options)

    return transcribe


def phrases(reply):
    return [(segment.start, segment.end, segment.text) for segment in reply.segments]


def test_every_format_of_reply(hear):
    assert hear(say("hello")).text == HELLO
    for form, wanted in {"text": HELLO + "\n", "srt": SRT, "vtt": VTT}.items():
        assert hear(say("hello"), response_format=form) == wanted
    reply = hear(say("german"), response_format="verbose_json", timestamp_granularities=["segment"])
    assert (reply.text, reply.language, reply.duration) == ("Guten Tag.", "german", 2.5)
    (segment,) = reply.segments
    assert (segment.id, segment.seek, segment.start, segment.end, segment.temperature) == (0, 0, 0.5, 1.5, 0)
    assert segment.tokens == toys.SCRIPTS["german"][2]
    assert (segment.avg_logprob, segment.no_speech_prob) == pytest.approx((0, 0), abs=1e-4)
    assert segment.compression_ratio == pytest.approx(11 / 19, abs=1e-4)


@pytest.mark.parametrize("model", ["merged", "pair", "uncached"])
def test_a_long_sound_resumes_after_the_last_whole_phrase(hear, model):
    reply = hear(LONG, model, response_format="verbose_json")
    assert phrases(reply) == [(0, 20, "\n First. "), (20.5, 21.5, " Guten Tag."), (80.5, 81.25, " Guten Tag.")]
    assert (reply.language, [segment.seek for segment in reply.segments]) == ("english", [0, 2000, 8000])
    assert hear(LONG, model).text == LONG_TEXT


@pytest.mark.parametrize("model", ["merged", "pair", "uncached"])
def test_what_the_decoder_is_told(hear, model):
    assert hear(say("echo"), model).text == "Sgt"
    assert hear(say("echo"), model, "translations").text == "SgT"
    assert hear(say("echo"), model, prompt="Dr. X ").text == "P Dr. XSgt"
    assert {hear(say("echo"), model, language=name).text for name in ["en", "EN-us", "English"]} == {"Set"}


def test_a_long_prompt_keeps_its_end(hear):
    letters = "".join(np.random.default_rng(0).choice(list("abcdefghijklmnopqrstuvwxyz"), 500))
    assert hear(say("echo"), prompt=letters).text.startswith("P" + letters[-47:][:40])


def test_a_model_for_one_language(hear):
    assert hear(say("echo"), "tuned").text == "Set"
    assert hear(say("echo"), "tuned", language="de").text == "Sgt"
    assert hear(say("german"), "english", response_format="verbose_json").language == "english"
    for options in [{"language": "de"}, {"route": "translations"}]:
        with pytest.raises(openai.BadRequestError, match="knows only English"):
            hear(say("hello"), "english", **options)


def test_times_keep_their_order_and_banned_tokens_stay_out(hear):
    assert phrases(hear(say("rule breaker"), response_format="verbose_json")) == [(0.5, 1, " ab"), (1, 2, "c")]


def test_a_loop_is_tried_again_hotter(hear):
    first, second = (hear(say("loop"), response_format="verbose_json") for _ in range(2))
    assert first == second
    assert 0.2 < first.segments[0].temperature < 1
    assert first.segments[0].compression_ratio < 2.4
    assert hear(say("loop"), temperature=0.01).text == "a" * (toys.CONTEXT - 4)


def test_no_text_is_invented(hear):
    hiss = np.random.default_rng(0).normal(size=40 * toys.RATE) / 10
    quiet = [silence(0), silence(70), say("hello") / 100000 + 0.1, say("doubt") / 5000, np.append(silence(3), 1)]
    for sound in [*quiet, hiss, say("hello", is_steady=True), say("doubt", 0.9, is_steady=True), say("mumble")]:
        reply = hear(encoded(sound, subtype="FLOAT"), response_format="verbose_json")
        assert (reply.text, reply.segments, reply.language) == ("", [], "")
    assert hear(say("doubt")).text == "you"
    assert hear(say("hello", 0.9, is_steady=True)).text == hear(say("hello") / 200).text == HELLO


def test_faint_speech_is_heard(hear):
    assert hear(encoded(say("hello") / 5000, subtype="PCM_24")).text == HELLO


def test_speech_that_begins_late_in_a_wordless_window_is_heard(hear):
    reply = hear(np.concatenate([say("mumble", 25), say("hello", 6)]), response_format="verbose_json")
    assert (reply.text, reply.language, reply.segments[0].start) == (HELLO, "english", 25)


def test_a_short_sound_with_more_text_than_the_decoder_holds_is_heard_to_its_end(hear):
    assert hear(np.concatenate([say("wordy", 2), say("german")])).text == "The first phrase. Guten Tag."


def test_beams_are_refused_unless_the_request_does_without(hear, cameo, folder, tmp_path):
    with pytest.raises(openai.BadRequestError, match="does not implement 'num_beams'"):
        hear(say("hello"), "beams")
    assert hear(say("hello"), "beams", extra_body={"num_beams": 1}).text == HELLO
    write(tmp_path, "a.wav", encoded(say("hello")))
    assert cameo("run", folder / "beams", "-i", tmp_path / "a.wav", "-p", "num_beams=1").stdout == HELLO + "\n"


def test_a_stream(hear):
    *parts, last = hear(LONG, stream=True)
    assert "".join(part.delta for part in parts) == LONG_TEXT
    assert (last.type, last.text) == ("transcript.text.done", LONG_TEXT)
    *parts, last = hear(say("cut off", 10), stream=True)
    assert "".join(part.delta for part in parts) == last.text == "First.  Sec"
    *parts, last = hear(np.append(say("cut off", 20), silence(15)), stream=True)
    assert "".join(part.delta for part in parts) == last.text == "First."
    assert [event.text for event in hear(silence(1), stream=True)] == [""]


def test_clients_at_once_get_their_own_text(hear):
    sounds = {HELLO: say("hello"), "Guten Tag.": say("german"), LONG_TEXT: LONG, "": silence(1)}
    with ThreadPoolExecutor(8) as pool:
        assert [reply.text for reply in pool.map(hear, [*sounds.values()] * 4)] == [*sounds] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sound": b"\0\0\0 ftypM4A "}, "is MP4 or M4A; convert it with: ffmpeg"),
        ({"sound": b"\x1a\x45\xdf\xa3"}, "is WebM"),
        ({"sound": b""}, "empty"),
        ({"language": "Klingon"}, "no language 'Klingon'"),
        ({"extra_body": {"num_beams": 5}}, "does not implement 'num_beams'"),
        ({"extra_body": {"condition_on_prev_tokens": True}}, "does not implement 'condition_on_prev_tokens'"),
        ({"temperature": 2}, "'temperature' must be"),
        ({"prompt": "<|translate|>"}, "special token"),
        ({"response_format": "xml"}, "'response_format' must be"),
        ({"response_format": "srt", "stream": True}, "can be streamed"),
        ({"timestamp_granularities": ["word"]}, "segments only"),
        ({"model": "whisper-1"}, "name one of these models"),
    ],
)
def test_what_is_refused(hear, options, message):
    with pytest.raises(openai.BadRequestError, match=message):
        hear(**{"sound": say("hello")} | options)


def test_forms_as_other_clients_write_them(server):
    def post(body, kind='Multipart/Form-Data; charset=utf-8; BOUNDARY="a b"'):
        return server.call("POST", "/v1/audio/transcriptions", body, {"Content-Type": kind})

    def field(headers, value):
        return b"--a b\r\n" + headers + b"\r\n\r\n" + value + b"\r\n"

    model = field(b"Content-Type: text/plain\r\ncontent-disposition:form-data; name=model", b"merged")
    file = field(b'Content-Disposition: form-data; filename="a; name=b"; name="file"', encoded(say("hello")))
    assert post(b"preamble\r\n" + file + model + b"--a b--\r\nepilogue").json == {"text": HELLO}
    faults = {
        "cut short": post(model + file),
        "one 'file', but has 2": post(model + file * 2 + b"--a b--"),
        "more than 256 fields": post(model * 300 + b"--a b--"),
        "has no name": post(field(b"A: b", b"") + b"--a b--"),
        "lacks the boundary": post(b""),
        "must be multipart/form-data": post(b"{}", "application/json"),
    }
    for message, reply in faults.items():
        assert (reply.status, message in reply.json["error"]["message"]) == (400, True), reply.body


def test_inference_client(server):
    client = InferenceClient(f"{server.url}/models/pair")
    assert client.automatic_speech_recognition(encoded(say("hello"), kind="FLAC")).text == HELLO
    settings = {"generate_kwargs": {"task": "translate"}}
    assert client.automatic_speech_recognition(encoded(say("echo")), extra_body=settings).text == "SgT"
    reply = client.automatic_speech_recognition(encoded(say("german")), extra_body={"return_timestamps": True})
    assert [(chunk.text, chunk.timestamp) for chunk in reply.chunks] == [(" Guten Tag.", [0.5, 1.5])]


def test_several_files_over_grpc(server):
    files = np.array([encoded(say("german")), encoded(silence(1)), encoded(say("hello"))], object)
    outputs = server.infer("merged", {"audio": files})
    assert [text.decode() for text in outputs["text"]] == ["Guten Tag.", "", HELLO]
    assert (list(outputs["language"]), list(outputs["duration"])) == ([b"de", b"", b"en"], [2.5, 1, 2.5])
    assert json.loads(outputs["segments"][0])[0]["end"] == 2.5


def test_a_sound_that_outgrows_the_memory_is_refused(serve, folder):
    audio = audio_of(serve(folder / "merged", "--memory-limit=100M")).transcriptions
    with pytest.raises(openai.RateLimitError):
        audio.create(model="whisper-1", file=encoded(np.zeros(3 * 3600 * 1000, np.int16), 1000, "FLAC"))
    with pytest.raises(openai.RateLimitError):
        audio.create(model="whisper-1", file=vorbis(comments=2_000_000))
    assert audio.create(model="whisper-1", file=encoded(say("hello"))).text == HELLO


def test_the_command(cameo, folder, server, tmp_path):
    hello, long = tmp_path / "hello.wav", tmp_path / "long.FLAC"
    soundfile.write(hello, say("hello"), toys.RATE)
    soundfile.write(long, LONG, toys.RATE)
    for command in [["run", folder / "pair"], ["infer", server.grpc_address, "pair"]]:
        assert cameo(*command, "-i", long).stdout == LONG_TEXT + "\n"
        for name, wanted in {"out.srt": SRT, "out.vtt": VTT, "out.txt": HELLO + "\n"}.items():
            assert cameo(*command, "-i", hello, "-o", tmp_path / name).stdout == ""
            assert (tmp_path / name).read_text() == wanted
        assert cameo(*command, "-i", tmp_path).stdout == f"{hello}: {HELLO}\n{long}: {LONG_TEXT}\n"
        answer = json.loads(cameo(*command, "-i", hello, "--json", "-p", "language=de", "-p", "temperature=0.1").stdout)
        assert (answer["file"], answer["text"], answer["language"]) == (str(hello), HELLO, "de")
        assert [(segment["end"], segment["temperature"]) for segment in answer["segments"]] == [(1, 0.1), (2, 0.1)]

    run = ["run", folder / "merged", "-i", tmp_path, "-o"]
    assert "name it .jsonl" in cameo(*run, tmp_path / "all.srt", status=1).stderr
    assert "is saved as .txt" in cameo(*run, tmp_path / "all.npz", status=1).stderr
    write(tmp_path, "i.m4a", b"\0\0\0 ftypM4A ")
    assert re.search("i.m4a: .* ffmpeg .*\n.* 1 of the 3 ", cameo(*run, tmp_path / "all.jsonl", status=1).stderr)
    assert [json.loads(line)["text"] for line in (tmp_path / "all.jsonl").open()] == [HELLO, LONG_TEXT]


def test_a_folder_that_asks_for_other_features_takes_only_tensors(cameo, tmp_path):
    write(toys.whisper(tmp_path), "preprocessor_config.json", {"hop_length": 100})
    write(tmp_path, "a.wav", encoded(say("hello")))
    assert "cameo needs 'hop_length' to be 160" in cameo("run", tmp_path, "-i", tmp_path / "a.wav", status=1).stderr


def test_the_recipes_in_the_docs(cameo_binary, serve, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "speech.md").read_text().split("## Sound for other models")[0]
    server = serve(toys.whisper(tmp_path / "whisper"))
    write(tmp_path, "talk.mp3", encoded(say("german", rate=44100), 44100, "MP3"))
    write(tmp_path, "calls/first.wav", encoded(say("german")))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{cameo_binary.parent}:{os.environ['PATH']}")
    page = page.replace("localhost:8000", server.http_address)
    commands = re.findall(r"^\$ ((?:cameo run|curl) .*)", page, re.MULTILINE)
    printed = [subprocess.run(line, shell=True, check=True, capture_output=True, text=True).stdout for line in commands]
    assert len(printed) == 5
    for text in [*filter(None, printed), Path("talk.srt").read_text(), Path("calls.jsonl").read_text()]:
        assert "Guten Tag." in text
    names = {}
    exec(re.findall("```python\n(.*?)```", page, re.DOTALL)[0], names)
    assert names["transcript"].text == "Guten Tag."
