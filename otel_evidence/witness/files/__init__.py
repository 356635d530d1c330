"""The witness of folders and git repositories. See docs/files.md."""
