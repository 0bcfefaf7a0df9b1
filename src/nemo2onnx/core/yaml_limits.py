"""Refuse YAML that expands to far more than its size suggests."""

import yaml

MOST_YAML_VALUES = 200_000
MOST_YAML_DEPTH = 32


def check_yaml_size(text: str) -> None:
    """Raise a `YAMLError` if `text` expands too far.

    OmegaConf copies aliases, so ten lines can make a billion values.
    """
    anchors: dict[str | None, tuple[int, int]] = {}  # Each anchor has a count of values and a depth.
    unclosed: list[tuple[str | None, int]] = []  # Each open collection has its anchor and the count at its start.
    count = 0
    deepest = [0]
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            unclosed.append((event.anchor, count))
            deepest.append(0)
            count += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            depth = deepest.pop() + 1
            anchors[anchor] = count - start, depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = 1 + len(event.value) // 100, 0
            count += anchors[event.anchor][0]
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise yaml.YAMLError(f"*{event.anchor} names nothing that is complete before it.")
            values, depth = anchors[event.anchor]
            count += values
        deepest[-1] = max(deepest[-1], depth)
        if count > MOST_YAML_VALUES or len(unclosed) + depth > MOST_YAML_DEPTH:
            raise yaml.YAMLError(f"it expands to more than {MOST_YAML_VALUES:,} values or {MOST_YAML_DEPTH} levels.")
