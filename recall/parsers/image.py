"""Pictures of text, read by OCR. This module needs the `ocr` extra."""

import io
import signal
from functools import cache
from pathlib import Path
from typing import Any

from recall.parsers.document import Block, Document

LONGEST_SIDE = 1280
_SECONDS_FOR_A_PAGE = 10


def parse(content: bytes, encoding: str | None = None) -> Document:
    from PIL import Image, ImageOps, ImageSequence

    blocks, warnings = [], ["The text was read by OCR, and may hold mistakes."]
    for page, frame in enumerate(ImageSequence.Iterator(Image.open(io.BytesIO(content))), 1):
        if page > 1 and not has_time():
            warnings.append(f"There was no time to read page {page} or those after it.")
            break
        upright = ImageOps.exif_transpose(frame).convert("RGBA")
        upright.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        blocks.append(
            Block(recognize(Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)), page)
        )
    return Document.of_blocks(blocks, warnings=warnings)


def has_time() -> bool:
    """Tell whether another page fits in the child process's time, so that the pages already read are kept."""
    return not 0 < signal.getitimer(signal.ITIMER_REAL)[0] < _SECONDS_FOR_A_PAGE


def recognize(picture: Any) -> str:
    return "\n".join(_engine()(picture.convert("RGB")).txts or ())


@cache
def _engine() -> Any:
    """The models are those inside the package. They are named by path, so that it never downloads one."""
    import cv2
    import rapidocr

    cv2.setNumThreads(0)
    models = Path(rapidocr.__file__).parent / "models"
    paths = {
        f"{step}.model_path": str(next(models.glob(f"*_{step.lower()}_*.onnx")))
        for step in ("Det", "Cls", "Rec")
    }
    threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
    return rapidocr.RapidOCR(params={**paths, **threads, "Global.log_level": "error"})
