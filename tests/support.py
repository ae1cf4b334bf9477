"""What tests of every part share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from artbench.results.signing import sign, signing_key
from artbench.results.store import SavedResult, signed_files, write_folder

REPOSITORY = Path(__file__).parent.parent
TINY = str(Path(__file__).with_name("tiny_model.py"))
COLOURS = {"red": (170, 90, 90), "green": (90, 170, 90), "blue": (90, 90, 170)}


def write_class_folders(root, per_class=20, colours=COLOURS, size=(48, 40)):
    chance = np.random.default_rng(0)
    for label, colour in colours.items():
        (root / label).mkdir(parents=True)
        for number in range(per_class):
            pixels = chance.normal(colour, 25, 3) + chance.normal(0, 20, (size[1], size[0], 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(root / label / f"{number}.jpg")
    return root


def artbench_command(*arguments):
    return [sys.executable, "-m", "artbench", *map(str, arguments)]


def cli(*arguments, exit_code=0, **options):
    """Run the real command, and require its exit code and no traceback."""
    done = subprocess.run(artbench_command(*arguments), capture_output=True, text=True, **options)
    assert done.returncode == exit_code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def edit_result(folder, change, *, sign_again):
    """Apply `change` to the parsed result.json, as a forger with the signer's own key might."""
    result = json.loads((folder / "result.json").read_bytes())
    change(result)
    content = json.dumps(result).encode()
    (folder / "result.json").write_bytes(content)
    if sign_again:
        (folder / "result.json.sig").write_bytes(sign(content, signing_key()))


def save_result(folder, result, packed_predictions, key):
    write_folder(folder, signed_files(result, packed_predictions, key))
    return SavedResult(**dict(result), path=folder)


def documented(page, heading, *changes):
    """Run the first Python example under a heading of the manual, with (old, new) changes. Returns its variables."""
    section = (REPOSITORY / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    code, variables = section.partition("```python\n")[2].partition("```")[0], {}
    for old, new in changes:
        assert old in code
        code = code.replace(old, new)
    exec(code, variables)
    return variables
