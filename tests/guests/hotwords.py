"""In an int8 bundle's folder, print what beam search hears in the sample: python hotwords.py HOTWORDS_FILE"""

import json
import sys
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile

manifest = json.loads(Path("manifest.json").read_text("utf-8"))
samples, rate = soundfile.read(manifest["sample"]["file"], dtype="float32")
options = {
    **{graph: f"{graph}.int8.onnx" for graph in ("encoder", "decoder", "joiner")},
    "tokens": "tokens.txt",
    "feature_dim": manifest["architecture"]["mels"],
    "num_threads": 1,
    "decoding_method": "modified_beam_search",
    "modeling_unit": "bpe",
    "bpe_vocab": "bpe.vocab",
    "hotwords_file": sys.argv[1],
    "hotwords_score": 60.0,  # the stand-ins are too sure of themselves for an everyday score
}
if manifest["settings"]["mode"] == "offline":
    recognizer = sherpa_onnx.OfflineRecognizer.from_transducer(model_type="nemo_transducer", **options)
    stream = recognizer.create_stream()
    stream.accept_waveform(rate, samples)
    recognizer.decode_stream(stream)
    print(stream.result.text)
else:
    recognizer = sherpa_onnx.OnlineRecognizer.from_transducer(**options)
    stream = recognizer.create_stream()
    stream.accept_waveform(rate, np.pad(samples, (0, 2 * rate)))
    stream.input_finished()
    while recognizer.is_ready(stream):
        recognizer.decode_stream(stream)
    print(recognizer.get_result(stream))
