"""Tiny random models as Transformers saves them, and Transformers' own output for any saved model."""

import json

import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from nemo2onnx.standins.tokenizer import invented_words

PIECES = 60
ENCODER = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
    "subsampling_conv_channels": 8,
}
STREAMING = ENCODER | {"num_mel_bins": 128, "sliding_window": 13, "default_num_lookahead_tokens": 3}
TRANSDUCER = {"vocab_size": PIECES + 1, "blank_token_id": PIECES, "decoder_hidden_size": 24}
PROMPTS = {"en-US": 0, "de-DE": 2, "auto": 5}


def tiny_model(kind):
    if kind == "ctc":
        return hf.ParakeetForCTC(
            hf.ParakeetCTCConfig(vocab_size=PIECES + 1, pad_token_id=PIECES, encoder_config=ENCODER)
        )
    if kind == "rnnt":  # biases in the convolutions alone, which NeMo has no switch for
        encoder = ENCODER | {"attention_bias": False}
        return hf.ParakeetForRNNT(hf.ParakeetRNNTConfig(**TRANSDUCER, encoder_config=encoder))
    if kind == "tdt":
        encoder = ENCODER | {"attention_bias": False, "convolution_bias": False, "scale_input": False}
        return hf.ParakeetForTDT(hf.ParakeetTDTConfig(**TRANSDUCER, encoder_config=encoder))
    if kind == "nemotron":
        return hf.NemotronAsrStreamingForRNNT(hf.NemotronAsrStreamingConfig(**TRANSDUCER, encoder_config=STREAMING))
    prompts = {"num_prompts": 8, "prompt_intermediate_size": 64, "default_prompt_id": PROMPTS["auto"]}
    return hf.Nemotron3_5AsrForRNNT(hf.Nemotron3_5AsrConfig(**TRANSDUCER, **prompts, encoder_config=STREAMING))


def save_tiny(folder, kind, dtype=torch.float32, **options):
    """Every weight is random, the blank's embedding included, as it is after fine-tuning."""
    torch.manual_seed(0)
    model = tiny_model(kind)
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:
            tensor.normal_(0, 1 if "embedding" in name else tensor[0].numel() ** -0.5)
        elif tensor.is_floating_point():
            tensor.uniform_(*((-0.1, 0.1) if "bias" in name or "mean" in name else (0.7, 1.3)))
    model.to(dtype).save_pretrained(folder, **options)

    trained = Tokenizer(models.BPE(unk_token="<unk>"))
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=PIECES, special_tokens=["<unk>"], show_progress=False)
    trained.train_from_iterator(invented_words(PIECES), trainer)
    trained.add_special_tokens(["<blank>"])
    tokenizer = hf.ParakeetTokenizer(tokenizer_object=trained, unk_token="<unk>", pad_token="<blank>")
    if kind.startswith("nemotron"):
        features = hf.NemotronAsrStreamingFeatureExtractor(feature_size=128)
        options = {"supported_num_lookahead_tokens": [3, 0]}
        if kind == "nemotron":
            processor = hf.NemotronAsrStreamingProcessor(features, tokenizer, **options)
        else:
            processor = hf.Nemotron3_5AsrProcessor(
                features, tokenizer, **options, prompt_dictionary=PROMPTS, num_prompts=8
            )
    else:
        processor = hf.ParakeetProcessor(hf.ParakeetFeatureExtractor(), tokenizer)
    processor.save_pretrained(folder)
    return folder


def load(folder):
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    return getattr(hf, name).from_pretrained(folder, dtype=torch.float32).eval()


@torch.inference_mode()
def logits(model, features, tokens, **options):
    """On our features, [mels, time]: [frames, logits] for CTC, and otherwise [frames, 1 + tokens, logits]."""
    inputs = {"input_features": torch.tensor(features.T[None]), **options}
    if isinstance(model, hf.ParakeetForCTC):
        return model(**inputs).logits[0].log_softmax(-1).numpy()
    history = torch.tensor([[model.config.blank_token_id, *tokens]])
    return model(**inputs, decoder_input_ids=history).logits[0].numpy()


def our_logits(heads, frames, tokens):
    """In the same shape."""
    if heads.model.is_ctc:
        return frames
    heads.reset()
    columns = []
    for token in [*tokens, 0]:
        columns.append(torch.stack([torch.tensor(heads.logits(frame)) for frame in frames]))
        heads.advance(token)
    return torch.stack(columns, dim=1).numpy()
