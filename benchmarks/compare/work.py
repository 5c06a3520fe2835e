"""What is timed, and on which files."""

from dataclasses import dataclass, replace

from .files import ALL_FILES, FILES, File
from .shapes import LARGE, SMALL


@dataclass(frozen=True)
class Work:
    """One row of the comparison. With no tokens to prefill or decode, it is the time to the first token."""

    name: str
    title: str
    files: tuple[File, ...]
    prefill: int = 0
    decode: int = 0
    depth: int = 0
    batch: int = 1
    kv_type: str = "f16"
    """Only dunnock runs with another, to be set against itself."""

    @property
    def is_start(self) -> bool:
        return self.prefill == self.decode == 0

    @property
    def is_plain(self) -> bool:
        """Whether every llama-bench can do it."""
        return not self.is_start and self.depth == 0

    def probe(self, file: File) -> "Work":
        """A shorter form that still tells settings apart."""
        if file.shape != SMALL:
            return replace(self, prefill=self.prefill // 2, decode=self.decode // 4)
        return replace(self, depth=min(self.depth, 2048))

    def speedup(self, ours: float, theirs: float) -> float:
        return theirs / ours if self.is_start else ours / theirs


PREFILL = Work("prefill", "Prefill 512", ALL_FILES, prefill=512)
DECODE = Work("decode", "Decode 64", ALL_FILES, decode=64)
DEPTH = Work("depth", "Decode 64 at depth 4096", (File(SMALL, "Q4_0"),), decode=64, depth=4096)
DEEP = Work("deep", "Prefill 512 at depth 4096", DEPTH.files, prefill=512, depth=4096)
DEEP_Q8, DEPTH_Q8 = (
    replace(w, name=f"{w.name}-q8", title=f"{w.title}, Q8_0 KV", kv_type="q8_0") for w in (DEEP, DEPTH)
)
BATCH = Work(
    "batch", "Decode 32 in 8 sequences", (File(SMALL, "Q4_0"), File(LARGE, "Q4_0")), decode=32, depth=16, batch=8
)
START = Work("start", "Start to first token", FILES)
WORKS = (PREFILL, DECODE, DEEP, DEEP_Q8, DEPTH, DEPTH_Q8, BATCH, START)
