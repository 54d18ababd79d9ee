"""Measure `xgrad.compare_models`: ``python benchmarks/models.py [cost] [real] [architectures]``.

cost: MiniLM against a JAX port of it, with gradients. Each size has a process of its own, and each
time is the median of three after a first call.
real: pretrained models against their ports, and with one mistake planted.
architectures: small random models against themselves in several forms, and with the output of one
layer at a time made 5% too large. Add seeds as numbers.
"""

import copy
import functools
import logging
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import torch
import transformers as hf
from huggingface_hub import hf_hub_download
from torch import nn

import xgrad

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ["The quick brown fox jumps over the lazy dog near the river bank.", "This is an example."]


def bert_in_jax(p, heads, input_ids, attention_mask):
    import jax
    from jax import numpy as jnp

    def dense(name, x):
        return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]

    def norm(name, x):
        x = jax.nn.standardize(x, epsilon=1e-12, algorithm="stable")
        return x * p[f"{name}.LayerNorm.weight"] + p[f"{name}.LayerNorm.bias"]

    places = {
        "word": input_ids,
        "token_type": 0 * input_ids,
        "position": jnp.arange(input_ids.shape[1]),
    }
    x = norm(
        "embeddings", sum(p[f"embeddings.{k}_embeddings.weight"][at] for k, at in places.items())
    )
    for at in (f"encoder.layer.{k}" for k in range(6)):
        q, k, v = (
            dense(f"{at}.attention.self.{name}", x).reshape(*x.shape[:2], heads, -1)
            for name in ("query", "key", "value")
        )
        y = jax.nn.dot_product_attention(q, k, v, mask=attention_mask[:, None, None] > 0)
        x = norm(
            f"{at}.attention.output", dense(f"{at}.attention.output.dense", y.reshape(x.shape)) + x
        )
        y = jax.nn.gelu(dense(f"{at}.intermediate.dense", x), approximate=False)
        x = norm(f"{at}.output", dense(f"{at}.output.dense", y) + x)
    return x


def timed(*arguments, **options):
    started = time.perf_counter()
    return xgrad.compare_models(*arguments, **options), time.perf_counter() - started


def cost_at(tokens):
    from jax import numpy as jnp

    model = hf.AutoModel.from_pretrained(MINILM, add_pooling_layer=False)
    weights = {name: jnp.asarray(x.detach().numpy()) for name, x in model.named_parameters()}
    port = functools.partial(bert_in_jax, weights, model.config.num_attention_heads)
    ids = torch.randint(1000, 20000, (2, tokens), generator=torch.manual_seed(0))
    mask = (torch.arange(tokens) < torch.tensor([[tokens], [tokens // 2]])).long()
    runs = [timed(model, port, ids, mask) for _ in range(4)]
    assert all(run.ok for run, _ in runs), runs[0][0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    warm = statistics.median(seconds for _, seconds in runs[1:])
    forward = timed(model, port, ids, mask, derivative="none")[1]
    print(
        f"2x{tokens}: first {runs[0][1]:.1f} s, warm {warm:.1f} s, {peak:.2f} GiB; "
        f"outputs alone {forward:.1f} s"
    )


def cost():
    for tokens in (16, 160):
        subprocess.run([sys.executable, __file__, f"tokens={tokens}"], check=True)


def exported(model, inputs, folder):
    torch.onnx.export(model, (), path := Path(folder, "model.onnx"), kwargs=inputs, verbose=False)
    return path


def real():
    def show(title, *arguments, **options):
        run, seconds = timed(*arguments, **options)
        cause = "".join(run.layers["explanation"][run.layers["explanation"] != ""][:1])
        print(f"{title}: {seconds:.0f} s, {run!r} {cause}", flush=True)

    model = hf.AutoModel.from_pretrained(MINILM)
    inputs = hf.AutoTokenizer.from_pretrained(MINILM)(TEXTS, padding=True, return_tensors="pt")
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    show("MiniLM, Xenova's ONNX", model, path, kwargs=inputs)
    model.encoder.layer[3].intermediate.intermediate_act_fn = nn.GELU("tanh")
    show("  a tanh GELU in layer 3", model, path, kwargs=inputs)

    model = hf.AutoModelForCausalLM.from_pretrained(name := "distilbert/distilgpt2")
    ids = hf.AutoTokenizer.from_pretrained(name)(TEXTS[0], return_tensors="pt").input_ids
    show("distilgpt2, bfloat16", model, port := copy.deepcopy(model).bfloat16(), ids)
    port.transformer.h[3].attn.scaling *= 1.25
    show("  another attention scale in block 3", model, port, ids)

    model = hf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
    inputs = {"pixel_values": torch.randn(1, 3, 224, 224, generator=torch.manual_seed(0))}
    with tempfile.TemporaryDirectory() as folder:
        show("ResNet-18, its ONNX export", model, exported(model, inputs, folder), kwargs=inputs)
        wrong = copy.deepcopy(model)
        kernel = wrong.resnet.encoder.stages[2].layers[0].layer[1].convolution.weight
        kernel.data = kernel.data.flip(2, 3)
        show("  a flipped kernel in stage 2", model, exported(wrong, inputs, folder), kwargs=inputs)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(96, 16), nn.Linear(16, 5)
        self.lstm = nn.LSTM(16, 24, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(48, 16, batch_first=True)

    def forward(self, input_ids):
        return self.head(self.gru(self.lstm(self.words(input_ids))[0])[0]).log_softmax(-1)


def convnet():
    down = nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(2)
    middle = nn.Conv2d(16, 32, 3, 2, 1, groups=4), nn.GroupNorm(4, 32), nn.SiLU()
    up = (
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.ConvTranspose2d(32, 8, 2, 2),
        nn.Hardswish(),
    )
    return nn.Sequential(
        *down, *middle, *up, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(32, 10)
    )


def small_models():
    sizes = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 64, "initializer_range": 0.2}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "use_cache": False}
    ids = {"input_ids": torch.randint(3, 90, (2, 12))}
    masked = {**ids, "attention_mask": torch.tensor([[1] * 12, [1] * 8 + [0] * 4])}
    images = {"pixel_values": torch.randn(2, 3, 32, 32)}
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64), 2)
    t5 = hf.T5Config(vocab_size=96, d_model=32, d_kv=8, d_ff=64, num_layers=1, use_cache=False)
    convnext = hf.ConvNextConfig(
        hidden_sizes=[8, 16], depths=[1, 1], num_stages=2, layer_scale_init_value=1.0
    )
    mobilenet = hf.MobileNetV2Config(depth_multiplier=0.25, initializer_range=0.2)
    grouped = {**sizes, "num_key_value_heads": 2}
    return {
        "convnet": (convnet(), {"input": images["pixel_values"]}),
        "LSTM and GRU": (Recurrent(), ids),
        "nn.TransformerEncoder": (encoder, {"src": torch.randn(10, 3, 32)}),
        "BERT": (hf.BertForMaskedLM(hf.BertConfig(**sizes)), masked),
        "Llama": (hf.LlamaForCausalLM(hf.LlamaConfig(**grouped)), masked),
        "GPT-NeoX": (hf.GPTNeoXForCausalLM(hf.GPTNeoXConfig(**sizes)), masked),
        "Gemma 2": (hf.Gemma2ForCausalLM(hf.Gemma2Config(**grouped, head_dim=8)), ids),
        "Mixtral": (hf.MixtralForCausalLM(hf.MixtralConfig(**grouped, num_local_experts=4)), ids),
        "T5": (
            hf.T5ForConditionalGeneration(t5),
            {**masked, "decoder_input_ids": ids["input_ids"]},
        ),
        "ViT": (hf.ViTModel(hf.ViTConfig(**sizes, image_size=32, patch_size=8)), images),
        "ConvNeXt": (hf.ConvNextModel(convnext), images),
        "MobileNetV2": (hf.MobileNetV2Model(mobilenet), images),
    }


def architectures(seeds):
    counts = Counter()
    for seed in seeds:
        torch.manual_seed(seed)
        for title, (model, inputs) in small_models().items():
            model.eval()
            ports = {
                name: copy.deepcopy(model).to(getattr(torch, name))
                for name in ("float32", "bfloat16", "float16")
            }
            for form, port in {**ports, "autocast": torch.autocast("cpu")(model)}.items():
                run = xgrad.compare_models(model, port, kwargs=inputs)
                counts["right ports"] += 1
                counts["false alarms"] += not run.ok
                if not run.ok:
                    print(f"seed {seed}, {title}, {form}: {run!r}", flush=True)
            weighted = (
                k
                for k, one in model.named_modules()
                if not [*one.children()] and [*one.parameters()]
            )
            names = sorted({*weighted} & {*run.layers.query("verdict == 'agree'")["layer"]})
            for dtype in ("float32", "bfloat16"):
                for name in random.Random(seed).sample(names, 2):
                    port = copy.deepcopy(ports[dtype])
                    port.get_submodule(name).register_forward_hook(
                        lambda _, args, y: (
                            (1.05 * y[0], *y[1:]) if isinstance(y, tuple) else 1.05 * y
                        )
                    )
                    run = xgrad.compare_models(model, port, kwargs=inputs, derivative="none")
                    outcome = (
                        "located"
                        if run.first_divergence == name
                        else "not seen"
                        if run.ok
                        else "misplaced"
                    )
                    counts[f"{dtype} {outcome}"] += 1
                    if outcome != "located":
                        print(f"seed {seed}, {title}, {dtype}, {name}: {run!r}", flush=True)
    print(dict(sorted(counts.items())))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    hf.logging.disable_progress_bar()
    words = sys.argv[1:] or ["cost", "real", "architectures"]
    for word in words:
        if word.startswith("tokens="):
            cost_at(int(word.removeprefix("tokens=")))
        elif word == "architectures":
            architectures([int(one) for one in words if one.isdigit()] or [0])
        elif not word.isdigit():
            {"cost": cost, "real": real}[word]()
