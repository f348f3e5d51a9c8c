"""Adds the elements of a URDF."""

from xml.etree.ElementTree import Element, SubElement


def add(parent: Element, tag: str, **attributes: object) -> Element:
    """Add a child element. A tuple becomes an attribute of several numbers."""
    words = {key: value if isinstance(value, tuple) else (value,) for key, value in attributes.items()}
    return SubElement(parent, tag, {key: " ".join(map(str, value)) for key, value in words.items()})
