"""Writes the reference pages: `python -m reference.generate`."""

from reference import api_page, commands_page, environment_page
from reference.markdown import ROOT

PAGES = {
    ROOT / "docs/api.md": api_page.render,
    ROOT / "docs/commands.md": commands_page.render,
    ROOT / "docs/environment.md": environment_page.render,
}

if __name__ == "__main__":
    for path, render in PAGES.items():
        path.write_text(render(), encoding="utf-8")
