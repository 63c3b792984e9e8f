"""An MkDocs hook: the site also holds the two files outside `docs/` that the manual links to."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]
NAMES_IN_SITE = {"benchmarks/README.md": "benchmarks.md", "NOTICE": "NOTICE.txt"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source, name in NAMES_IN_SITE.items():
        files.append(File.generated(config, name, abs_src_path=str(ROOT / source)))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    for source, name in NAMES_IN_SITE.items():
        markdown = markdown.replace(f"](../{source}", f"]({name}")
    return markdown.replace("](../docs/", "](")
