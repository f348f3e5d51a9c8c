"""Exports an agent with its wrappers as an ONNX file, which takes the bare env's observation and gives its action."""

from canter.agent.export.writing import export

__all__ = ["export"]
