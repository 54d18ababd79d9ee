"""The names of the tensors that are judged."""

from __future__ import annotations

OUTPUT = "output"
COTANGENT = "cotangent"


class TensorId(str):
    """A tensor's kind and name, as the results spell them: ``output`` or ``grad:input``."""

    @staticmethod
    def of(kind: str, name: str = "") -> TensorId:
        return TensorId(f"{kind}:{name}" if name else kind)

    @property
    def kind(self) -> str:
        """``output``, or the prefix of a derivative."""
        return self.partition(":")[0]

    @property
    def name(self) -> str:
        """The name of the input or the output. An only output is called ``output``."""
        return self.partition(":")[2] or self.kind

    @property
    def is_output(self) -> bool:
        return self.kind == OUTPUT
