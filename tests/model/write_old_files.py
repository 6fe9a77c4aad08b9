"""Keep a file of today's format for each kind of model, which later versions must still load.

    python -m tests.model.write_old_files

Run it only before a format version is released: afterwards its files are never rewritten.
"""

import base64
import json
import lzma
import tempfile
from pathlib import Path

from sapwood.persistence.format import VERSION
from tests.model import zoo

FOLDER = Path(__file__).parent / "old_files"


def main():
    entries = {}
    for kind in zoo.KINDS:
        model = zoo.trained(kind, 80, n_estimators=2, max_depth=3, tie_threshold=0.5)
        with tempfile.NamedTemporaryFile() as file:
            model.save(file.name)
            data = Path(file.name).read_bytes()
        rows = zoo.questions(model, 6)
        entries[kind] = {
            "xz": base64.b64encode(lzma.compress(data)).decode(),
            "rows": rows,
            "answers": zoo.answers(model, rows).tolist(),
        }
    lines = [f"{json.dumps(kind)}: {json.dumps(entry)}" for kind, entry in entries.items()]
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"version-{VERSION}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
