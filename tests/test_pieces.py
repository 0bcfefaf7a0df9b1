"""Cutting long recordings. The "words" are hummed notes, and the "model" names their pitch, and can be made to skip."""

import numpy as np
import pytest

from nemo2onnx.runtime.pieces import PieceListener

PITCHES = (100, 130, 170, 220)


def recording(seed, rate, words=200):
    """Samples, and each word's time and pitch. Levels, pauses and the noise vary."""
    rng, parts, truth, gain = np.random.default_rng(seed), [], [], 0.2
    time = np.arange(int(0.35 * rate)) / rate
    for _ in range(words):
        pause = rng.choice([0.12, 0.4, 1.5, 9, 30], p=[0.85, 0.09, 0.04, 0.015, 0.005])
        gain = 0.2 / 4 ** rng.integers(3) if pause > 1 else gain
        pitch = rng.choice(PITCHES)
        parts.append(np.zeros(int(pause * rate)))
        truth.append((sum(map(len, parts)) / rate, f"▁note{pitch}hertz"))
        parts.append(gain * np.hanning(len(time)) * sum(np.sin(2 * np.pi * pitch * n * time) / n for n in range(1, 9)))
    samples = np.concatenate(parts)
    return (samples + rng.normal(0, 1e-4 * (seed % 2), len(samples))).astype(np.float32), truth


def model(rate, heard, skips):
    def recognize(samples):
        heard.append(len(samples) / rate)
        size = rate // 50
        loud = np.abs(samples[: len(samples) // size * size]).reshape(-1, size).max(axis=1) > 2e-3
        edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
        pitches = (np.abs(np.fft.rfft(samples[a * size : b * size], rate)).argmax() for a, b in edges)
        names = (min(PITCHES, key=lambda known: abs(known - pitch)) for pitch in pitches)
        tokens = [(first / 50, f"▁note{name}hertz") for (first, _), name in zip(edges, names, strict=True)]
        if skips and len(tokens) > 12:  # all of a long piece, or a stretch in its middle
            return [] if len(tokens) % 2 else tokens[:3] + tokens[9:]
        return tokens

    return recognize


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("seed, rate", [(0, 16000), (1, 16000), (2, 8000), (3, 22050), (5, 11025)])
def test_every_word_is_heard_once_at_its_time_whatever_the_packets(seed, rate, skips):
    (samples, truth), results = recording(seed, rate), []
    for cuts in ([], np.sort(np.random.default_rng(seed).integers(0, len(samples), 500))):
        listener = PieceListener(model(rate, heard := [], skips), rate)
        results.append([token for packet in np.split(samples, cuts) for token in listener.push(packet)])
        results[-1] += listener.finish()
    assert results[0] == results[1]
    assert [text for _, text in results[0]] == [text for _, text in truth]
    assert np.abs(np.subtract(*([time for time, _ in side] for side in (results[0], truth)))).max() < 0.12
    assert max(heard) <= 20


@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_steady_noise_in_a_long_recording_are_not_heard_and_a_short_clip_is_heard_whole(level):
    noise = np.random.default_rng(0).normal(0, level, 300 * 16000).astype(np.float32)
    for seconds, most in ((300, 30), (20, 20)):
        heard = []
        listener = PieceListener(lambda samples, heard=heard: heard.append(len(samples) / 16000) or [])
        assert [*listener.push(noise[: seconds * 16000]), *listener.finish()] == []
        assert sum(heard) <= most
    assert heard == [20]


def hear(samples, recognize, rate=16000):
    listener = PieceListener(recognize, rate)
    return [*listener.push(samples), *listener.finish()]


def test_a_filler_word_that_only_a_retry_finds_is_not_kept():
    samples = recording(0, 16000, words=30)[0][: 15 * 16000]
    assert (
        hear(samples, lambda clip: [] if len(clip) == len(samples) else [(0.1, "▁Oh"), (0.3, "▁oh."), (0.5, "▁Yeah")])
        == []
    )


@pytest.mark.parametrize("seed", range(12))
def test_clicks_in_digital_silence_odd_rates_and_any_token_times_give_tokens_in_order(seed):
    rng, rate = np.random.default_rng(seed), [4000, 16000, 44100][seed % 3]
    click = np.zeros(int(rng.uniform(5, 30) * rate), np.float32)
    click[rng.integers(len(click))] = 2**-15
    speech = recording(seed, rate, words=25)[0]
    samples = np.concatenate([speech, click, speech, np.zeros(20 * rate, np.float32), speech[rate // 4 :][: seed**2]])

    def recognize(clip):
        assert len(clip) >= rate // 50
        times = np.cumsum(rng.choice([0.08, 0.96, 1.04, 1.12, 3], 40))
        return [(time, f"▁word{index}long") for index, time in enumerate(times[times < len(clip) / rate - 0.04])]

    times = [time for time, _ in hear(samples, recognize, rate)]
    assert times == sorted(times) != []
