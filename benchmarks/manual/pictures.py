"""The manual's moving pictures, of the same runs whose figures it gives."""

import subprocess
import tempfile
from pathlib import Path

from PIL import Image, ImageSequence

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, trained
from benchmarks.harness.results import ROOT
from benchmarks.policies.tracking import trained_on

# For each picture: its run, and the flags of `surefoot play`.
PICTURES = {
    "walking": (lambda: trained("Go1Walk", 0), "--seconds 6"),
    "stairs": (
        lambda: trained("Go1WalkStairs", 0),
        "--seconds 5 --terrain stairs_up --height 0.15",
    ),
    "tracking": (lambda: trained_on("g1_hands_up", 0), "--seconds 7"),
    "picking": (lambda: trained("PandaPick", 0), "--seconds 6"),
}


@benchmark(picture=tuple(PICTURES))
def pictures(picture: str) -> Row:
    run, flags = PICTURES[picture]
    with tempfile.TemporaryDirectory() as scratch:
        film = Path(scratch, "film.gif")
        size = ["--size", "320", "240"]
        subprocess.run(
            [*SUREFOOT, "play", run().path, "--video", film, *size, *flags.split()], check=True
        )
        with Image.open(film) as frames:
            first, *rest = (frame.convert("RGB") for frame in ImageSequence.Iterator(frames))
    file = ROOT / f"docs/images/{picture}.webp"  # a tenth of the GIF's size
    file.parent.mkdir(exist_ok=True)
    first.save(file, save_all=True, append_images=rest, duration=first.info["duration"], quality=60)
    return {"flags_of_play": f"`{flags}`"}
