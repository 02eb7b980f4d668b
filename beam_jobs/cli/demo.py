"""`shardwright demo`: draws some labelled images, and runs the `images` job on them."""

import os
import random

from .flags import Parser

_SHAPES = {"circle": 32, "square": 4, "triangle": 3}  # by their corners
_SIDE = 48
_EACH = 200


def main(arguments: list[str]) -> None:
    parser = Parser("demo", "Draws 600 shapes into FOLDER/shapes, and converts them into FOLDER/dataset.")
    parser.add_argument("--output", default="shardwright-demo", metavar="FOLDER", help="(default: %(default)s)")
    known, job_flags = parser.parse_known_args(arguments)

    from .main import run_job

    images, dataset = (os.path.join(known.output, name) for name in ("shapes", "dataset"))
    draw_shapes(images)
    flags = [f"--input={images}", f"--output={dataset}", *job_flags]
    print(f"Drew {_EACH * len(_SHAPES)} images. Running: shardwright images {' '.join(flags)}", flush=True)
    run_job("images", flags)


def draw_shapes(folder: str) -> None:
    """A light shape on a dark ground, in a folder for each kind. Images that are there already stay untouched."""
    from PIL import Image, ImageDraw

    for shape, corners in _SHAPES.items():
        os.makedirs(os.path.join(folder, shape), exist_ok=True)
        for number in range(_EACH):
            path = os.path.join(folder, shape, f"{number:03}.png")
            if not os.path.exists(path):
                pick = random.Random(f"{shape}{number}").randint
                image = Image.new("RGB", (_SIDE, _SIDE), (pick(0, 70), pick(0, 70), pick(0, 70)))
                place, colour = (
                    (pick(20, 28), pick(20, 28), pick(14, 19)),
                    (pick(150, 255), pick(150, 255), pick(150, 255)),
                )
                ImageDraw.Draw(image).regular_polygon(place, corners, pick(-15, 15), colour)
                image.save(path)
