"""The witness of folders and git repositories. See docs/proxy.md."""
