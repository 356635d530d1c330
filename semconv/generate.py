"""Writes every file that is generated from the registry: `python -m semconv.generate`."""

from pathlib import Path

from semconv import (
    content_filters,
    content_tables,
    dialect_tables,
    go_tables,
    log_tables,
    python_tables,
    reference_page,
    registry,
)

ROOT = registry.FOLDER.parent


def generated_files() -> dict[Path, str]:
    loaded = registry.load()
    configurations = sorted((ROOT / "collector-config").rglob("*.yaml"))
    texts = {path: path.read_text(encoding="utf-8") for path in configurations}
    return {
        **{
            path: content_filters.with_processor(loaded, dialect_tables.with_filters(loaded, text))
            for path, text in texts.items()
            if "gen_ai.operation.name" in text or content_filters.PROCESSOR in text
        },
        ROOT / "otel_evidence/contract/dialect_table.py": dialect_tables.python(loaded),
        ROOT / "collector/internal/contract/dialects.go": dialect_tables.go(loaded),
        ROOT / "otel_evidence/contract/log_table.py": log_tables.python(loaded),
        ROOT / "collector/internal/contract/logtable.go": log_tables.go(loaded),
        ROOT / "otel_evidence/contract/content_table.py": content_tables.python(loaded),
        ROOT / "collector/internal/content/table.go": content_tables.go(loaded),
        ROOT / "otel_evidence/contract/names.py": python_tables.render(loaded),
        ROOT / "collector/internal/contract/tables.go": go_tables.render(loaded),
        ROOT / "otel_evidence/validate/hypotheses.json": python_tables.render_hypotheses(loaded),
        ROOT / "docs/attributes.md": reference_page.render(loaded),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
