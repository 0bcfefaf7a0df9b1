"""The statements of a package that one of its modules can reach, found by name and without importing anything."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path


@dataclass(eq=False)
class Statement:
    """One at the top level of a module."""

    path: Path
    tree: ast.stmt
    names: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)

    @cached_property
    def meaning(self) -> str:
        """Without layout, comments and docstrings. Notes the names, imports and strings on the way."""
        return self._read(self.tree)

    def _read(self, node: object) -> str:
        # Unlike `ast.dump`, this leaves out empty fields, which each version of Python adds to.
        if isinstance(node, list):
            return f"[{','.join([self._read(item) for item in node if not _is_docstring(item)])}]"
        if not isinstance(node, ast.AST):
            return ascii(node)
        if isinstance(node, ast.Name):
            self.names.add(node.id)
            return node.id
        if isinstance(node, ast.Import | ast.ImportFrom):
            self.imports.update(_imported(node))
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            self.strings.add(node.value)
        fields = [f"{name}={self._read(value)}" for name, value in ast.iter_fields(node) if value not in (None, [])]
        return f"{type(node).__name__}({','.join(fields)})"


@dataclass
class Module:
    bindings: dict[str, list[Statement]] = field(default_factory=lambda: defaultdict(list))
    effects: list[Statement] = field(default_factory=list)  # what importing it does, besides binding names
    imports: list[str] = field(default_factory=list)


def reached(package: Path, module: str) -> list[Statement]:
    """All of `module`, what that names, and so on. A class or a module, once named, counts whole."""
    found: dict[Statement, str] = {}
    loaded: set[Path] = set()
    pending: list[Statement] = []

    def load(name: str) -> Module | None:
        if not (path := _file(package, name)):
            return None
        if path not in loaded:
            loaded.add(path)
            pending.extend(_parse(path).effects)
            for dotted in _parse(path).imports:
                load(dotted)
                load(dotted.rpartition(".")[0])
        return _parse(path)

    def use(dotted: str) -> None:
        parent, _, name = dotted.rpartition(".")
        if whole := load(dotted):
            pending.extend(statement for group in whole.bindings.values() for statement in group)
        elif owner := load(parent):
            pending.extend(owner.bindings.get(name, []))

    use(module)
    while pending:
        if (statement := pending.pop()) not in found:
            found[statement] = statement.meaning
            for dotted in statement.imports:
                use(dotted)
            for name in statement.names:
                pending.extend(_parse(statement.path).bindings.get(name, []))
    return sorted(found, key=lambda statement: (statement.path, statement.tree.lineno, statement.tree.col_offset))


def _imported(node: ast.Import | ast.ImportFrom) -> Iterator[str]:
    """Dotted names, each of a module or of something in one."""
    for alias in node.names:
        yield f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def _file(package: Path, module: str) -> Path | None:
    top, *parts = module.split(".")
    if top != package.name:
        return None
    paths = (package.joinpath(*parts).with_suffix(".py"), package.joinpath(*parts, "__init__.py"))
    return next(filter(Path.is_file, paths), None)


@cache
def _parse(path: Path) -> Module:
    module = Module()
    for tree in ast.parse(path.read_bytes()).body:
        if isinstance(tree, ast.Import | ast.ImportFrom):
            module.imports += _imported(tree)
            for alias in tree.names:  # one by one, so that using a name does not reach its neighbours
                alone = ast.copy_location(copy(tree), alias)
                alone.names = [alias]
                module.bindings[alias.asname or alias.name.partition(".")[0]].append(Statement(path, alone))
        elif names := _defined(tree):
            statement = Statement(path, tree)
            for name in names:
                module.bindings[name].append(statement)
        elif not _is_docstring(tree):
            module.effects.append(Statement(path, tree))
    return module


def _defined(tree: ast.stmt) -> list[str]:
    match tree:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return [name]
        case ast.TypeAlias(name=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=[ast.Tuple(elts=parts)]):
            names = [part.id for part in parts if isinstance(part, ast.Name)]
            return names if len(names) == len(parts) else []
    return []
