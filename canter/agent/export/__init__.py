"""An agent as an ONNX file, from the bare env's observation to the action that the bare env is sent."""

from canter.agent.export.writing import export

__all__ = ["export"]
