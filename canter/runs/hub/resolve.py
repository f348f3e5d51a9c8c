"""Lets `hf:ORG/NAME` stand for a run. The Hub's client is imported only for such a name."""

from pathlib import Path

from canter.runs.hub.reference import Reference, is_reference


def resolve_reference(path: Path) -> Path:
    """Return the cached run folder of `hf:ORG/NAME`, downloading it if need be. Any other path is returned as it is."""
    if not is_reference(path):
        return path
    from canter.runs.hub.download import fetch

    return fetch(Reference.parse(path))
