"""Writes every file that is generated from the registry: `python -m semconv.generate`."""

from pathlib import Path

from semconv import go_tables, python_tables, reference_page, registry

ROOT = registry.FOLDER.parent


def generated_files() -> dict[Path, str]:
    loaded = registry.load()
    return {
        ROOT / "otel_evidence/contract/names.py": python_tables.render(loaded),
        ROOT / "collector/internal/contract/tables.go": go_tables.render(loaded),
        ROOT / "otel_evidence/validate/hypotheses.json": python_tables.render_hypotheses(loaded),
        ROOT / "docs/attributes.md": reference_page.render(loaded),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
