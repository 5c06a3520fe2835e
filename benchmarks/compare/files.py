"""The files that are timed."""

from dataclasses import dataclass

from .shapes import GEMMA4, GRANITE, LARGE, LFM2, QWEN35, SMALL, Shape


@dataclass(frozen=True)
class File:
    shape: Shape
    type: str
    source: str = ""
    """The model that it is made from, where random weights would not do."""

    @property
    def name(self) -> str:
        return f"{self.shape.name}-{self.type}".lower()

    @property
    def title(self) -> str:
        return f"{self.shape.name} {self.type}"


QUANTIZED = tuple(File(shape, kind) for shape in (SMALL, LARGE) for kind in ("Q8_0", "Q4_0", "Q4_K_M"))
BF16 = File(SMALL, "BF16")
FILES = (*QUANTIZED, BF16)

# Made and timed only when they are named.
OPTIONAL = tuple(File(shape, "Q4_0") for shape in (LFM2, QWEN35, GEMMA4))
LOW_BIT = tuple(File(LARGE, kind) for kind in ("Q2_K", "Q3_K_M", "IQ2_XS", "IQ3_S"))
# How evenly tokens spread over the experts bears on the speed, and only training settles that.
EXPERTS = File(GRANITE, "Q4_K_M", "ibm-granite/granite-3.1-1b-a400m-instruct")
ALL_FILES = (*FILES, *OPTIONAL, *LOW_BIT, EXPERTS)
