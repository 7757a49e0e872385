"""Every page, with the queries that it takes. `live` ones refresh themselves; null is no list."""

import json
from pathlib import Path

_SUBJECTS = [json.loads(path.read_text()) for path in sorted(Path(__file__).parent.glob("*.json"))]
LIVE = {url: count for subject in _SUBJECTS for url, count in subject["live"].items()}
STILL = {url: count for subject in _SUBJECTS for url, count in subject["still"].items()}
COUNTED = {url: count for url, count in (LIVE | STILL).items() if count is not None}
