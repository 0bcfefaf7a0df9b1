"""Real-time factors: int8 on one thread and two, cached tiers, the formats that calibration falls back to, and fp32."""

import shutil
from dataclasses import replace

import numpy as np

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from benchmarks.speed.race import Result, decoder, races, recognizer
from nemo2onnx.quantize.plan import LayerPlan, Plan

BATCH = 8


def int8(entries: list[Entry]) -> Table:
    table = Table(
        ("int8", "Stock", "Ours", "Ratio", "Goal", "Stock, two threads", "Ours, two threads", "Tokens a second")
    )
    for entry in entries:
        goal = goals.int8_ratio(entry.geometry, entry.blueprint.model.width)
        results = _on_threads(entry, (1, 2))
        if entry.geometry.mode == "offline":  # a pair at a time: each side holds gigabytes after a long batch
            one, two = (_on_threads(entry, (threads,), BATCH) for threads in (1, 2))
            results |= {key: replace(r, factors=np.hstack([r.factors, two[key].factors])) for key, r in one.items()}
        for suffix, r in results.items():
            cells = r.factor(0), r.factor(1), r.ratio(0, 1), goal, r.factor(2), r.factor(3), float(r.token_rates[1])
            table.add(entry.name + suffix, *cells, met=r.ratio(0, 1) >= goal and r.ratio(1, 3) >= 1)
    return table


def _on_threads(entry: Entry, threads: tuple[int, ...], batch: int = 1) -> dict[str, Result]:
    offline, folders = entry.geometry.mode == "offline", (entry.stock(), entry.bundle)
    sides = [decoder(recognizer(folder, offline, count), batch) for count in threads for folder in folders]
    return dict(races(sides, entry.audio, entry.geometry, batch=batch))


def cached(entries: list[Entry]) -> Table:
    table = Table(("Cached tier", "One thread", "Two threads", "Tokens a second"))
    for entry in (entry for entry in entries if entry.geometry.mode == "buffered"):
        with entry.remade(mode="cached") as folder:
            sides = [decoder(recognizer(folder, False, threads)) for threads in (1, 2)]
        ((_, r),) = races(sides, entry.audio, replace(entry.geometry, mode="cached"))
        met = r.factor(0) <= goals.CACHED_REAL_TIME_FACTOR and r.ratio(0, 1) >= 1
        table.add(f"{entry.name}-cached", r.factor(0), r.factor(1), float(r.token_rates[0]), met=met)
    return table


def fallbacks(entries: list[Entry]) -> Table:
    table = Table(("Ratio to stock int8", "Fast", "Fast, float heads", "Blockwise, float heads", "Every layer float32"))
    for entry in one_of_each_kind(entries):
        offline, plan = entry.geometry.mode == "offline", entry.blueprint.plan
        models = [recognizer(folder, offline) for folder in (entry.stock(), entry.bundle)]
        for change in ({"plan": _safer(plan, None)}, {"plan": _safer(plan, "int8-block")}, {"precision": "fp32"}):
            with entry.remade(**change) as folder:
                models.append(recognizer(folder, offline))
        for suffix, r in races(list(map(decoder, models)), entry.audio, entry.geometry, rounds=5, lengths=(10,)):
            table.add(entry.name + suffix, *(r.ratio(0, side) for side in range(1, len(models))))
        del models
    return table


def _safer(plan: Plan, encoder_format: str | None) -> Plan:
    def safer(name: str, layer: LayerPlan) -> LayerPlan:
        if name.startswith(("predictor.", "joint.")):
            return layer if "embedding" in name else LayerPlan(format="float16-stored")
        return LayerPlan(format=encoder_format, outliers=layer.outliers) if encoder_format else layer

    layers = {name: safer(name, layer) for name, layer in plan.layers["int8"].items()}
    return plan.model_copy(update={"layers": {"int8": layers}})


def fp32(entries: list[Entry]) -> Table:
    table = Table(("fp32", "Stock", "Ours", "Ratio"))
    for entry in one_of_each_kind(entries):
        offline, stock = entry.geometry.mode == "offline", entry.stock("fp32")
        with entry.remade("fp32") as ours:
            sides = [decoder(recognizer(folder, offline)) for folder in (stock, ours)]
            for suffix, r in races(sides, entry.audio, entry.geometry, rounds=5, lengths=(2, 10)):
                table.add(entry.name + suffix, r.factor(0), r.factor(1), r.ratio(0, 1), met=r.ratio(0, 1) >= 1)
        del sides
        shutil.rmtree(stock)  # 2.5 GB
    return table


def one_of_each_kind(entries: list[Entry]) -> list[Entry]:
    """For each checkpoint and mode, the tier with the longest step, where the stock export is at its best."""
    ordered = sorted(entries, key=lambda entry: entry.geometry.step)
    return list({(entry.blueprint.variant.checkpoint, entry.geometry.mode): entry for entry in ordered}.values())
