"""Real-time factors: int8 on one thread and two, cached tiers, the formats that calibration falls back to, and fp32."""

import shutil
from dataclasses import replace

from benchmarks.speed import goals
from benchmarks.speed.contenders import Entry
from benchmarks.speed.goals import Table
from benchmarks.speed.race import decoder, races, recognizer
from nemo2onnx.export.quantize.plan import LayerPlan, Plan

BATCH = 8


def int8(entries: list[Entry]) -> Table:
    """Stock's second thread is left out of batches: each side holds gigabytes after a long one."""
    headers = "int8", "Stock", "Ours", "Ratio", "Goal", "Ours, two threads", "Stock, two threads", "Tokens a second"
    table = Table(headers)
    for entry in entries:
        offline, goal = entry.geometry.mode == "offline", goals.int8_ratio(entry.geometry, entry.blueprint.model.width)
        for batch in (1, BATCH) if offline else (1,):
            sets = [(entry.stock(), 1), (entry.bundle, 1), (entry.bundle, 2), *[(entry.stock(), 2)] * (batch == 1)]
            sides = [decoder(recognizer(folder, offline, threads), batch) for folder, threads in sets]
            for suffix, r in races(sides, entry.audio, entry.geometry, batch=batch):
                rates = r.token_rates[:2]
                cells = r.factor(0), r.factor(1), r.ratio(0, 1), goal, r.factor(2), r.factor(3) if batch == 1 else ""
                met = r.ratio(0, 1) >= goal and r.ratio(1, 2) >= 1 and min(rates) >= goals.TOKENS_A_SECOND
                table.add(entry.name + suffix, *cells, "{:.1f}, {:.1f}".format(*rates), met=met)
            del sides
    return table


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
    for entry in entries:
        offline, stock = entry.geometry.mode == "offline", entry.stock("fp32")
        with entry.remade("fp32") as ours:
            sides = [decoder(recognizer(folder, offline)) for folder in (stock, ours)]
            for suffix, r in races(sides, entry.audio, entry.geometry, rounds=3):
                table.add(entry.name + suffix, r.factor(0), r.factor(1), r.ratio(0, 1), met=r.ratio(0, 1) >= 1)
        del sides
        shutil.rmtree(stock)  # 2.5 GB
    return table


def one_of_each_kind(entries: list[Entry]) -> list[Entry]:
    """For each checkpoint and mode, the tier with the longest step, where the stock export is at its best."""
    ordered = sorted(entries, key=lambda entry: entry.geometry.step)
    return list({(entry.blueprint.variant.checkpoint, entry.geometry.mode): entry for entry in ordered}.values())
