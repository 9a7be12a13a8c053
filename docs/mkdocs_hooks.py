"""What the site adds to the pages in docs/: a home page, an API reference and the navigation."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

DOCS = Path(__file__).resolve().parent
README = DOCS.parent / "README.md"
MODULES = re.findall(r"^\| `(structperf[\w.]*)`", (DOCS / "api.md").read_text("utf-8"), re.M)

_LINK = re.compile(r"(?<!!)\[([^\]\n]+)\]\(([^)#:\s]+)\)")
_ROLE = re.compile(r":(?:attr|class|data|func|meth|mod):`(~?)([\w.]+)`")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add the generated pages, and order all pages as the README's last links to them are."""
    readme = README.read_text("utf-8")
    linked = re.findall(r"\]\(docs/([\w-]+\.md)", readme)
    place = {name: i for i, name in enumerate(linked)}
    pages = sorted(file.src_uri for file in files.documentation_pages() if file.name != "api")
    pages.sort(key=lambda name: place.get(name, len(linked)))

    reference = {f"api/{name}.md": _module_page(name) for name in MODULES}
    reference["api/measures.md"] = "\n".join(_measure_entries())
    home = re.sub(r"\]\((?![\w]+:|#)", "](../", readme).replace("](../docs/", "](")
    for name, text in {"index.md": home, **reference}.items():
        files.append(File.generated(config, name, content=text))
    config.nav = [{"Home": "index.md"}, {"Manual": pages}, {"Reference": ["api.md", *reference]}]
    return files


def on_page_markdown(markdown: str, page: Any, files: Files, **_: Any) -> str:
    """Turn a link to a part of the repository that the site lacks into that part's path."""

    def path_or_link(link: re.Match[str]) -> str:
        target = (DOCS / link[2]).resolve()
        if files.get_file_from_path(link[2]) or not target.exists():
            return link[0]
        path = target.relative_to(DOCS.parent).as_posix()
        return link[1] if path in link[1] else f"{link[1]} (`{path}` in the repository)"

    if page.file.src_uri == "api.md":
        markdown = re.sub(r"^\| (`(structperf[\w.]*)`)", r"| [\1](api/\2.md)", markdown, flags=re.M)
    return _LINK.sub(path_or_link, markdown)


def _module_page(name: str) -> str:
    """Return an entry for each class and function in the module's ``__all__``."""
    module = import_module(name)
    lines = [f"# {name}\n", _ROLE.sub(r"`\2`", inspect.getdoc(module) or ""), ""]
    for member in module.__all__:
        value = getattr(module, member)
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            continue
        if _page_of(member, value) == name and value.__module__ != "structperf.metrics.functions":
            # An estimator shows the methods that it inherits; other classes' bases have entries.
            options = f"inherited_members: {hasattr(value, 'fit')}"
            lines.append(f"::: {value.__module__}.{value.__name__}\n    options: {{{options}}}\n")
    return "\n".join(lines)


def _page_of(member: str, value: object) -> str:
    """Return the first of the modules that exports an object, so that it has one entry."""
    modules = map(import_module, MODULES)
    return next(m.__name__ for m in modules if member in m.__all__ and getattr(m, member) is value)


def _measure_entries() -> Iterator[str]:
    yield "# Measures by name\n"
    yield "`get_measure(name, **parameters)` returns one; `structperf.metrics.NAME` scores it.\n"
    registered = import_module("structperf.registry").LOSSES.registered
    for name in import_module("structperf.metrics.functions").FUNCTIONS:
        measure = registered[name]
        options = f"heading: {name}, toc_label: {name}, members: false"
        yield f"::: {measure.__module__}.{measure.__name__}\n    options: {{{options}}}\n"


class Docstrings(griffe.Extension):
    """Adjust what mkdocstrings reads from the source."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        """Show a Sphinx role as code, linked if the reference has that name."""

        def link(role: re.Match[str]) -> str:
            path = role[2]
            with suppress(griffe.NameResolutionError):
                path = obj.resolve(path)
            shown = role[2].rpartition(".")[2] if role[1] else role[2]
            return f'<autoref identifier="{path}" optional>`{shown}`</autoref>'

        if obj.docstring:
            obj.docstring.value = _ROLE.sub(link, obj.docstring.value).replace("::\n", ":\n")

    def on_module_members(self, *, mod: griffe.Module, **_: Any) -> None:
        """Leave out what ``__all__`` gains only when it runs: the measures have their own page."""
        if mod.exports:
            mod.exports = [name for name in mod.exports if isinstance(name, str)]
