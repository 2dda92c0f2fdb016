"""Sound files as the inputs and outputs of any model."""

import json
import resource
import struct

import numpy as np
import pytest
import soundfile
import soxr

from toy_folders import write
from toy_sounds import chunk, flac_with, ogg, vorbis, wav
from toy_whisper import encoded

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (30000, 2)).astype(np.float32)
WHISPER = {"feature_extractor_type": "WhisperFeatureExtractor"}


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (20,) * 2)


@pytest.fixture
def run(cameo, save_model, tmp_path):
    """Gives the file to a model that returns its input. Returns that array, or the error if `status` is not 0."""

    def through(file, *flags, shape="1, n", status=0):
        model = save_model(f"g (float[{shape}] x) => (float[{shape}] y) {{ y = Identity(x) }}")
        write(tmp_path, "in.wav", file)
        arguments = ["-i", tmp_path / "in.wav", "-o", tmp_path / "out.npy", *flags]
        process = cameo("run", model, *arguments, status=status, preexec_fn=capped)
        assert [line for line in process.stderr.splitlines() if "libmpg123" in line or line.startswith("Note:")] == []
        return process.stderr if status else np.load(tmp_path / "out.npy")

    return through


@pytest.mark.parametrize(
    ("kind", "subtype", "rate"),
    [
        ("WAV", "PCM_16", 16000),
        ("WAV", "PCM_U8", 11025),
        ("WAV", "ULAW", 8000),
        ("WAVEX", "PCM_24", 96000),
        ("RF64", "FLOAT", 22050),
        ("FLAC", None, 44100),
        ("MP3", None, 44100),
        ("OGG", "VORBIS", 32000),
        ("OGG", "OPUS", 48000),
    ],
)
def test_each_format_is_read_by_its_content_as_librosa_reads_it(run, tmp_path, kind, subtype, rate):
    samples = run(encoded(NOISE, rate, kind, subtype), "--sample-rate", 16000)
    wanted = soxr.resample(soundfile.read(tmp_path / "in.wav", dtype="float32")[0].mean(1), rate, 16000)
    np.testing.assert_allclose(samples, wanted[None], atol=1e-4)


def test_the_shape_comes_from_the_input(run):
    file, flags = encoded(NOISE, subtype="FLOAT"), ["--sample-rate", 16000]
    assert run(file, *flags, shape="n").shape == (30000,)
    np.testing.assert_array_equal(run(file, *flags, shape="b, 2, n"), NOISE.T[None])
    assert "takes 2 channels, but the sound has 1" in run(encoded(NOISE[:, 0]), *flags, shape="2, n", status=1)
    assert "30000 samples at 16000 Hz, but input 'x' takes 512" in run(file, *flags, shape="1, 512", status=1)
    assert "sound needs" in run(file, *flags, shape="1, 80, n", status=1)


def test_the_models_files_say_how_it_hears(run, tmp_path):
    file = encoded(NOISE[:, 0] + 0.2, subtype="FLOAT")
    assert "--sample-rate 16000" in run(file, status=1)
    settings = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 8000}
    write(tmp_path, "preprocessor_config.json", settings)
    samples = run(file)
    assert (samples.shape, samples.mean(), samples.std()) == (
        (1, 15000),
        pytest.approx(0, abs=1e-5),
        pytest.approx(1, 1e-4),
    )
    write(tmp_path, "preprocessor_config.json", {"feature_extractor_type": "ASTFeatureExtractor"})
    assert "features of ASTFeatureExtractor" in run(file, status=1)


def log_mels(samples, bands):
    padded = np.pad(np.pad(np.float64(samples), (0, 480000 - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[::160][:3000]
    power = np.abs(np.fft.rfft(frames * np.hanning(401)[:400])) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    corners = zip(edges, edges[1:], edges[2:], strict=False)
    filters = [np.interp(np.arange(201) * 40, (a, b, c), (0, 2 / (c - a), 0)) for a, b, c in corners]
    logs = np.log10(np.maximum(filters @ power.T, 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@pytest.mark.parametrize(("bands", "count"), [(80, 1), (128, 30000), (80, 480000)])
def test_whispers_features(run, tmp_path, bands, count):
    write(tmp_path, "preprocessor_config.json", WHISPER | {"feature_size": bands})
    samples = np.resize(NOISE, count)
    features = run(encoded(samples, subtype="FLOAT"), shape="b, bands, frames")
    np.testing.assert_allclose(features[0], log_mels(samples, bands), atol=1e-4)


def test_an_mp3_is_read_whole_with_tags_or_with_no_count_of_its_frames_or_cut_short(run):
    # The loud start has larger frames than the rest, so a length that is guessed from the first is too short.
    samples = np.concatenate([NOISE[:, 0], np.zeros(300000)])
    file = encoded(samples, 44100, "MP3", bitrate_mode="VARIABLE")
    tag = b"ID3\4\0\0\0\0\1\0" + b"\xff" * 128 + b"\0" * 50
    assert run(tag + file + b"TAG" + b" " * 125, "--sample-rate", 44100).size == samples.size
    uncounted = file[file.index(file[:2], file.index(b"Xing")) :]
    assert run(uncounted, "--sample-rate", 44100).size >= samples.size
    assert run(uncounted[:-10], "--sample-rate", 44100).size >= samples.size - 1152


def test_joined_or_scratched_mp3_files_are_read_whole_and_in_silence(run):
    file, flags = encoded(LONG_NOISE, kind="MP3"), ["--sample-rate", 16000]
    tag = b"ID3\4\0\0\0\1\0\0" + b"\xff" * (1 << 14)
    assert run(file + tag + file, *flags).size >= 2 * len(LONG_NOISE)
    assert run(file[:9000] + bytes(500) + file[9500:], *flags).size >= len(LONG_NOISE) - 3000
    # An APE tag has a header and a footer, and here a picture between them.
    header, footer = (struct.pack("<8s4I8x", b"APETAGEX", 2000, 20032, 1, bits << 29) for bits in [5, 4])
    assert run(file + header + bytes(20000) + footer, *flags).size == len(LONG_NOISE)
    in_wav = wav(chunk(b"fmt ", struct.pack("<HHIIHHH12x", 0x55, 2, 16000, 0, 1, 0, 12)), chunk(b"data", file))
    np.testing.assert_array_equal(run(in_wav, *flags), run(file, *flags))


@pytest.mark.parametrize("size", [0, 2048, 0xFFFFFFFF])
def test_a_wav_whose_header_was_never_finished_is_read_whole(run, size):
    file, flags = encoded(NOISE), ["--sample-rate", 16000]
    unfinished = file[:4] + struct.pack("<I", min(size + 36, 0xFFFFFFFF)) + file[8:40] + struct.pack("<I", size)
    np.testing.assert_array_equal(run(unfinished + file[44:], *flags), run(file, *flags))
    wide = encoded(NOISE, kind="RF64")
    assert run(wide[:28] + struct.pack("<Q", size) + wide[36:], *flags).size == len(NOISE)


def test_what_follows_the_samples_of_a_wav_is_not_sound(run):
    file = encoded(NOISE)
    for rest in [chunk(b"iXML", bytes(9000)), b"ID3\4\0\0\0\1\0\0" + bytes(1 << 14), bytes(500)]:
        assert run(file + rest, "--sample-rate", 16000).size == len(NOISE)


def test_channels_in_opposite_phase_do_not_cancel(run):
    left = NOISE[:, 0]
    samples = run(encoded(np.stack([left, NOISE[:, 1] / 10 - left], 1), subtype="FLOAT"), "--sample-rate", 16000)
    np.testing.assert_array_equal(samples[0], left)
    # Each side of a call has a channel of its own.
    call = np.concatenate([NOISE * [1, 0], NOISE * [0, 1]])
    samples = run(encoded(call, subtype="FLOAT"), "--sample-rate", 16000)
    np.testing.assert_array_equal(samples[0], call.mean(1))


def test_a_flacs_metadata_is_left_unread(run):
    picture_of_4_gib = struct.pack(">8I", *[0] * 7, 0xFFFFFFF0)
    assert run(flac_with(FLAC, 6, picture_of_4_gib), "--sample-rate", 16000).size == len(NOISE)


@pytest.mark.parametrize(("rate", "channels", "level"), [(8000, 1, 1), (44100, 2, 0), (44100, 2, 1), (48000, 6, 0.5)])
def test_the_limits_of_vorbis_leave_room_for_what_its_encoder_writes(run, rate, channels, level):
    file = encoded(np.resize(NOISE, (5000, channels)), rate, "OGG", compression_level=level)
    assert run(file + b"TAG" + bytes(125), "--sample-rate", rate).size == 5000


def test_the_largest_codebook_is_read(run):
    assert run(vorbis(entries=1 << 16, dimensions=16), "--sample-rate", 16000).size == 128


def with_length(flac, frames):
    """The count is the last 36 bits of the eight bytes from 18 on. 0 means that it is not known."""
    return flac[:18] + (int.from_bytes(flac[18:26]) >> 36 << 36 | frames).to_bytes(8) + flac[26:]


def test_a_flac_that_was_written_as_a_stream(run):
    assert run(with_length(encoded(NOISE, kind="FLAC"), 0), "--sample-rate", 16000).size == 30000


FLAC, LONG_NOISE = encoded(NOISE, kind="FLAC"), np.tile(NOISE, (5, 1))
OPUS, BRIEF_OPUS = (encoded(samples, kind="OGG", subtype="OPUS") for samples in [LONG_NOISE, NOISE[:800]])
FAULTS = {
    "is AIFF; convert it with: ffmpeg": encoded(NOISE, kind="AIFF"),
    "is AAC": b"\xff\xf1\x50\x80",
    "is none of those": json.dumps({}).encode(),
    "breaks off after 0.": FLAC[: len(FLAC) // 2],
    "breaks off after 1.9 seconds": encoded(NOISE, kind="MP3") + bytes(9000) + encoded(NOISE, kind="MP3"),
    "several streams": OPUS + BRIEF_OPUS,
    "a codebook of over 65536 entries": vorbis(entries=1 << 21, dimensions=3),
    "tables would take 1283 MiB": vorbis(entries=1 << 16, dimensions=16, books=255),
    "MiB, but the limit is 16": vorbis(entries=1 << 16, dimensions=16, residues=64),
    "a packet of over 8 MiB": vorbis(comments=1 << 21),
    "more than 1024 chunks": wav(*[chunk(b"JUNK", b"")] * 2000),
    "more than 1024 blocks": flac_with(FLAC, 1, b"", 2000),
    "NaN": encoded(NOISE * np.nan, subtype="FLOAT"),
    "a rate of 10 Hz": encoded(NOISE, 10),
    "limit of 24 hours": with_length(FLAC, 25 * 3600 * 16000),
    "limit of 8589934592 samples": with_length(encoded(NOISE, 192000, "FLAC"), 20 * 3600 * 192000),
}


@pytest.mark.parametrize("message", FAULTS)
def test_what_is_refused(run, message):
    assert message in run(FAULTS[message], "--sample-rate", 16000, status=1)


DAMAGED = {
    "a WAV with no format": b"RIFF\0\0\0\0WAVEfmt ",
    "a page in the middle": OPUS[:20000] + b"scratch" + OPUS[20007:],
    "the last page": OPUS[:-7] + b"scratch",
    "another codec": ogg(b"Speex   "),
    "vectors of no length": vorbis(dimensions=0),
    "too few codes": vorbis(entries=4, code_length=3),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused(run, name):
    assert "is damaged, or has a codec that cameo lacks" in run(DAMAGED[name], "--sample-rate", 16000, status=1)


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "MP3"])
def test_joined_files_that_cannot_be_read_as_one_are_refused(run, kind):
    file = encoded(NOISE, 16000, kind) + encoded(NOISE[:500], 44100, kind)
    assert "joined to another" in run(file, "--sample-rate", 16000, status=1)


def test_an_output_becomes_a_wav_file(cameo, save_model, tmp_path):
    model, out = save_model("g (float[1, a, b] x) => (float[1, a, b] y) { y = Identity(x) }"), tmp_path / "out.wav"

    def save(array, *flags, status=0):
        np.save(tmp_path / "x.npy", np.float32(array)[None])
        return cameo("run", model, "-i", tmp_path / "x.npy", "-o", out, *flags, status=status).stderr

    assert "--sample-rate" in save(NOISE, status=1)
    for array in [NOISE, NOISE.T]:
        save(array, "--sample-rate", 24000)
        samples, rate = soundfile.read(out)
        assert rate == 24000
        np.testing.assert_allclose(samples, NOISE, atol=2**-15)
    write(tmp_path, "model.onnx.json", {"audio": {"sample_rate": 22050}})
    assert "clipped 2 samples" in save([[0.5, 2, -3]])
    samples, rate = soundfile.read(out, dtype="int16")
    assert (list(samples), rate) == ([16384, 32767, -32768], 22050)
    assert "not that of one sound" in save(np.zeros((80, 100)), status=1)
    assert "has NaN" in save([[0, np.nan]], status=1)
