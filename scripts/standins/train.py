"""Train a stand-in on one core: `python -m scripts.standins.train FAMILY`."""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import sentencepiece
import torch

from nemo2onnx.standins import standin_file
from nemo2onnx.standins.model import FAMILIES, Network, load_config, set_vocabulary
from nemo2onnx.standins.packing import write_nemo
from nemo2onnx.standins.tokenizer import scored_pieces, train_tokenizer
from scripts.standins.batches import LOCALES, Batches
from scripts.standins.learner import Learner
from scripts.standins.voices import LANGUAGES

# The three widths differ, so that mixing them up fails on a stand-in.
SMALL_SIZES = {
    "encoder.d_model": 128,
    "encoder.n_heads": 4,
    "encoder.subsampling_conv_channels": 32,
    "decoder.prednet.pred_hidden": 64,
    "joint.jointnet.joint_hidden": 192,
}
PEAK_LEARNING_RATE = 1.5e-3
WARMUP_STEPS = 150
SAVE_EVERY = 500


class Recipe(NamedTuple):
    layers: int
    pieces: int  # too few for every word to be one piece
    steps: int


RECIPES = {"unified": Recipe(3, 144, 6000), "eou": Recipe(3, 146, 6000), "nemotron": Recipe(2, 384, 5000)}


def spell(tokenizer: bytes, words: list[str]) -> dict[str, list[int]]:
    """Return the token ids of each word, and of each tag in the vocabulary."""
    pieces = sentencepiece.SentencePieceProcessor(model_proto=tokenizer)
    tags = {piece: [index] for index, piece in enumerate(scored_pieces(tokenizer)) if piece.startswith("<")}
    return {word: pieces.encode(word) for word in words} | tags


def train(family: str, path: Path, steps: int | None = None, seed: int = 0) -> None:
    """Train from scratch, writing the checkpoint to `path` at intervals and at the end."""
    torch.manual_seed(seed)
    recipe = RECIPES[family]
    steps = steps or recipe.steps
    words = [word for locale in LOCALES[family] for word in LANGUAGES[locale].words]
    tokenizer = train_tokenizer(family, words, recipe.pieces)
    config = load_config(family, SMALL_SIZES | {"encoder.n_layers": recipe.layers})
    set_vocabulary(config, tokenizer)
    network = Network(config)  # stays in evaluation mode: fresh data at every step makes dropout needless
    network.requires_grad_(True)
    if network.prompts:  # at the default scale, one input among hundreds would take long to be noticed
        torch.nn.init.normal_(network.get_parameter("prompt_kernel.0.weight")[:, -network.prompt_count :], std=0.4)
    batches = Batches(family, spell(tokenizer, words), network.decoder.blank_idx, seed)
    learner = Learner(network, family, seed)
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.02, fused=True)

    started = time.monotonic()
    total = 0.0
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = PEAK_LEARNING_RATE * min(step / WARMUP_STEPS, 1.0, 1.5 * (1 - step / steps))
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm1d):
                module.train(step < steps / 3)  # then the rest adapts to the statistics that inference will use
        loss = learner.loss(batches.draw())
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        total += loss.item()
        if step % SAVE_EVERY == 0 or step == steps:
            write_nemo(path, config, tokenizer, learner.inference_weights())
            mean = total / ((step - 1) % SAVE_EVERY + 1)
            print(f"step {step}: loss {mean:.4f} after {time.monotonic() - started:.0f} s", flush=True)
            total = 0.0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("--output", type=Path, help="default: the stand-in in the package")
    parser.add_argument("--steps", type=int)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # confident predictions give denormal gradients, which are slow
    shipped = standin_file(arguments.family)
    train(arguments.family, arguments.output or shipped, arguments.steps)
